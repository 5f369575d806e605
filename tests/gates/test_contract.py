"""What holds for every gate in the registry, and for the variants that take other paths through one."""

import json
import math
from functools import partial

import pytest
import torch
from torch.testing import assert_close

from segattn import list_gates
from segattn.gates import gate_class, gate_options
from tests.gates.support import (
    CHANNELS,
    SIZES,
    channels_last,
    context_for,
    features,
    fresh,
    maps_of,
    randomised,
)

VARIANTS = {name: (name, {}) for name in list_gates()} | {
    "attention-heads": ("attention", {"heads": 2}),
    "attention-oktay": ("attention", {"heads": 2, "output_transform": True, "merge": True, "init": "he"}),
    "bam-product": ("bam", {"combine": "product"}),
    "sk-fixed": ("sk", {"select": False, "branches": 3}),
}
every_variant = pytest.mark.parametrize(("name", "options"), VARIANTS.values(), ids=VARIANTS)
GATED = {key: variant for key, variant in VARIANTS.items() if key != "none"}
every_gated_variant = pytest.mark.parametrize(("name", "options"), GATED.values(), ids=GATED)


def assert_trains(gate, x):
    y = gate(x.requires_grad_(), context_for(x))
    assert y.shape == x.shape
    y.square().sum().backward()
    assert all(tensor.grad.isfinite().all() for tensor in (x, *gate.parameters()))


@pytest.mark.parametrize("name", list_gates())
def test_describes_itself_and_takes_its_own_defaults(name, dims):
    gate = gate_class(name)
    assert "arXiv" in gate.paper
    assert gate.paper.split()[-1] in gate.__doc__
    assert gate.attends_to
    assert all(f"{option}:" in gate.__doc__ for option in gate_options(name))
    fresh(name, dims, **json.loads(json.dumps(gate_options(name))))


@every_variant
@pytest.mark.parametrize("channels", [1, 3, 24])
def test_trains_on_one_narrow_sample(name, options, dims, channels):
    assert_trains(fresh(name, dims, channels, **options), features(dims, channels, batch=1))


@every_variant
def test_trains_with_any_axis_of_length_one(name, options, dims):
    for axis in range(dims):
        size = [1 if other == axis else 5 for other in range(dims)]
        assert_trains(fresh(name, dims, **options), features(dims, batch=1, size=size))


@every_variant
@pytest.mark.parametrize("norm", ["instance", "group"])
def test_follows_the_networks_norm(name, options, dims, norm):
    gate = fresh(name, dims, norm=norm, **options)
    assert not any("running_mean" in key for key in gate.state_dict())
    assert_trains(gate, channels_last(features(dims, batch=1)))


@every_variant
def test_no_kernel_crosses_thick_slices(name, options, dims):
    for axis in range(dims):
        kernel, stride = ([1 if other == axis else size for other in range(dims)] for size in (3, 2))
        gate = fresh(name, dims, kernel=kernel, stride=stride, **options)
        assert all(weight.shape[2 + axis] == 1 for weight in gate.parameters() if weight.ndim == dims + 2)
        assert_trains(gate, features(dims))


@every_variant
def test_a_sample_ignores_the_rest_of_its_batch(name, options, dims):
    gate, x = randomised(name, dims, **options), features(dims, batch=3)
    context = context_for(x)
    assert_close(gate(x[1:2], context[1:2]), gate(x, context)[1:2])


@every_variant
def test_watching_changes_neither_the_output_nor_the_input(name, options, dims):
    gate, x = randomised(name, dims, **options), features(dims)
    context, before = context_for(x), x.clone()
    assert torch.equal(gate.attend(x, context)[0], gate(x, context))
    assert torch.equal(x, before)


@every_variant
def test_inference_equals_the_differentiable_path(name, options, dims):
    gate, x = randomised(name, dims, **options), features(dims).requires_grad_()
    context = context_for(x)
    with torch.inference_mode():
        inferred = gate(x.detach(), context)
    assert_close(inferred, gate(x, context))


@every_gated_variant
def test_maps_are_gains_with_the_shape_of_their_kind(name, options, dims):
    x, ones = features(dims), (1,) * dims
    shapes = {
        "spatial": [(2, options.get("heads", 1), *SIZES[dims])],
        "channel": [(2, CHANNELS, *ones)],
        "branch": [(2, options.get("branches", 2), CHANNELS, *ones)],
        "axis": [(2, CHANNELS, *ones[:i], side, *ones[i + 1 :]) for i, side in enumerate(SIZES[dims])],
        "full": [x.shape],
    }
    maps = randomised(name, dims, **options).attend(x, context_for(x))[1]
    assert maps
    for map_ in maps.values():
        assert map_.values.shape in shapes[map_.kind]
        assert 0 <= map_.values.min() <= map_.values.max() <= 1
        assert len(map_.labels) in (0, CHANNELS)


REBUILD = {
    "bam": lambda x, maps: (1 + maps["full"]) * x,
    "scse": lambda x, maps: torch.maximum(maps["channel"] * x, maps["spatial"] * x),
}


@pytest.mark.parametrize("name", list_gates())
def test_the_maps_rebuild_the_output(name, dims):
    gate, x = randomised(name, dims), features(dims)
    context = context_for(x)
    maps = maps_of(gate, x, context)
    if name == "sk":
        rebuilt = (maps["branch"] * torch.stack([branch(x) for branch in gate.branches], 1)).sum(1)
    else:
        rebuilt = REBUILD[name](x, maps) if name in REBUILD else math.prod(maps.values(), start=x)
    assert_close(gate(x, context), rebuilt)


@every_gated_variant
def test_applies_what_expose_returns(name, options, dims):
    gate, x = randomised(name, dims, **options), features(dims)
    context = context_for(x)
    y, maps = gate.attend(x, context)
    for replaced in maps:

        def expose(name, kind, values, labels=(), replaced=replaced):
            return torch.tensor(0.9).expand_as(values) if name == replaced else values

        assert (gate.modulate(x, context, expose) - y).abs().max() > 0.01


@pytest.mark.parametrize("name", sorted(set(list_gates()) - {"none", "attention"}))
def test_pooling_covers_every_axis(name, dims):
    """A pooled weight hears from all positions, or under axis profiles from all of its own slices."""
    gate, x = randomised(name, dims), features(dims, batch=1).requires_grad_()
    pooled = [map_ for map_ in gate.attend(x)[1].values() if map_.kind != "spatial"]
    heard = torch.autograd.grad(sum(map_.values.flatten()[0] for map_ in pooled), x)[0][0].any(0)
    if name in ("coord", "pe"):
        assert all(heard.select(axis, 0).all() for axis in range(dims))
    else:
        assert heard.all()


@every_gated_variant
def test_gradients_reach_every_parameter(name, options, dims):
    gate, x = randomised(name, dims, **options), features(dims)
    gate(x, context_for(x)).square().sum().backward()
    assert [key for key, parameter in gate.named_parameters() if not parameter.grad.any()] == []


@every_variant
def test_reloads_to_the_same_function(name, options, dims):
    gate, x = randomised(name, dims, **options), features(dims)
    context = context_for(x)
    gate.train()(x, context)
    reloaded = fresh(name, dims, **options)
    reloaded.load_state_dict(gate.state_dict())
    assert torch.equal(reloaded.eval()(x, context), gate.eval()(x, context))


@every_variant
def test_keeps_the_layout(name, options, dims, request):
    # On a single thread, torch's own pointwise 3D convolution leaves channels-last.
    request.addfinalizer(partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(2)
    gate, x = randomised(name, dims, **options), features(dims)
    context = context_for(x)
    plain, last = gate(x, context), gate(channels_last(x), channels_last(context))
    assert last.movedim(1, -1).is_contiguous()
    assert_close(last, plain, atol=1e-4, rtol=1e-4)


@every_variant
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_mixed_precision_keeps_the_type_the_layout_and_the_values(name, options, dims, dtype):
    gate, x = randomised(name, dims, **options), channels_last(features(dims)).to(dtype)
    context = channels_last(context_for(x)).to(dtype)
    exact = gate(x.float(), context.float())
    with torch.autocast("cpu", torch.bfloat16):
        y = gate(x, context)
        trained = gate.train()(x.requires_grad_(), context)
    trained.sum().backward()
    assert y.dtype == trained.dtype == dtype
    # Where oneDNN has no bf16, torch's own convolution drops the layout. segattn works in fp32 there.
    if torch.ops.mkldnn._is_mkldnn_bf16_supported():
        assert y.movedim(1, -1).is_contiguous()
        assert trained.movedim(1, -1).is_contiguous()
    assert x.grad.isfinite().all()
    assert_close(y.float(), exact, atol=0.1, rtol=0.05)


@every_variant
@pytest.mark.parametrize(("channels", "norm"), [(1, "batch"), (3, "instance")])
def test_mixed_precision_trains_on_one_narrow_thin_sample(name, options, dims, channels, norm):
    gate = fresh(name, dims, channels, norm=norm, **options)
    x = channels_last(features(dims, channels, batch=1, size=(1, 3, 4)[-dims:])).bfloat16()
    with torch.autocast("cpu", torch.bfloat16):
        assert_trains(gate, x)


@pytest.mark.slow
@every_variant
def test_exports_as_a_graph(name, options, dims):
    gate, x = randomised(name, dims, **options), features(dims)
    exported = torch.export.export(gate, (x, context_for(x))).module()
    x = features(dims)
    context = context_for(x)
    assert_close(exported(x, context), gate(x, context))
