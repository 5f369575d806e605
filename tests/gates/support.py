"""Gates and inputs for the tests."""

import torch

from segattn import create_gate

# Unequal sides catch swapped axes.
SIZES = {2: (10, 7), 3: (6, 10, 7)}
CHANNELS = 16


def fresh(name, dims, channels=CHANNELS, **options):
    return create_gate(name, spatial_dims=dims, channels=channels, context_channels=2 * channels, **options)


def randomised(name, dims, channels=CHANNELS, **options):
    """A gate in eval mode with no parameter left at zero or one, where mistakes would cancel."""
    gate = fresh(name, dims, channels, **options).eval()
    with torch.no_grad():
        for parameter in gate.parameters():
            parameter.normal_(0, parameter[0].numel() ** -0.5 if parameter.ndim > 1 else 0.2)
        for key, parameter in gate.named_parameters():
            if key.endswith("weight") and parameter.ndim == 1:
                parameter += 1
    return gate


def zeroed(name, dims, **options):
    gate = fresh(name, dims, **options).eval()
    for parameter in gate.parameters():
        torch.nn.init.zeros_(parameter)
    return gate


def features(dims, channels=CHANNELS, *, batch=2, size=None):
    """Noise around a mean for each sample and channel, so that pooling has something to find."""
    return torch.randn(batch, channels, *(size or SIZES[dims])) + torch.randn(batch, channels, *[1] * dims)


def context_for(x):
    return torch.randn(x.shape[0], 2 * x.shape[1], *[(side + 1) // 2 for side in x.shape[2:]])


def channels_last(x):
    return x.contiguous(memory_format=torch.channels_last if x.ndim == 4 else torch.channels_last_3d)


def maps_of(gate, x, context=None):
    return {name: map_.values for name, map_ in gate.attend(x, context)[1].items()}


def shuffle_positions(x):
    """The same permutation for every tensor of this spatial size."""
    order = torch.randperm(x[0, 0].numel(), generator=torch.Generator().manual_seed(1))
    return x.flatten(2)[:, :, order].reshape(x.shape)


def spatial_mean(x):
    return x.flatten(2).mean(2)


def count_parameters(gate):
    return sum(parameter.numel() for parameter in gate.parameters())
