"""What nnU-Net's prediction computes for a folder of `nnunet_folders`, in plain torch and SciPy and in its own axes.

It uses no part of segattn, and holds everything in memory. benchmarks/nnunet_agreement.py compares with the real one.
"""

import json
import math
from itertools import count, product, takewhile

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from tests.inference.nnunet_folders import STRIDES


def predict(folder, channels, spacing, mirror_axes=()):
    """Labels (i, j, k) and probabilities (outputs, i, j, k) for voxels (channels, i, j, k) as a file has them."""
    plans, dataset = (json.loads((folder / name).read_text()) for name in ("plans.json", "dataset.json"))
    configuration = plans["configurations"]["parent"] | plans["configurations"]["child"]
    order = [2 - axis for axis in plans["transpose_forward"]]
    data = np.array([channel.transpose(order) for channel in channels], np.float32)
    own = np.float32(spacing)[order].astype(float)
    target = np.array([own[0], *configuration["spacing"]][-3:])

    mask = ndimage.binary_fill_holes(data.any(0))
    (box,) = ndimage.find_objects(mask.astype(int))
    masked = mask[box] if configuration["use_mask_for_norm"][0] else None
    statistics = plans["foreground_intensity_properties_per_channel"]["0"]
    named = zip(data, configuration["normalization_schemes"], strict=True)
    cropped = [_normalised(channel[box], scheme, masked, statistics) for channel, scheme in named]
    shape = [round(before / after * size) for before, after, size in zip(own, target, cropped[0].shape, strict=True)]
    by_torch = configuration["resampling_fn_data"] == "resample_torch_fornnunet"
    resample = _trilinear if by_torch else _resampled
    image = np.array([resample(channel, shape, 3, _thick_axis(own, target)) for channel in cropped], np.float32)

    files = sorted(folder.glob("fold_[0-9]/*.pth"))
    folds = [torch.load(file, weights_only=False)["network_weights"] for file in files]
    logits = np.mean([_slide(weights, image, configuration["patch_size"], mirror_axes) for weights in folds], 0)
    logits = torch.tensor(np.array([resample(one, cropped[0].shape, 1, _thick_axis(target, own)) for one in logits]))

    labels, probabilities = np.zeros(data.shape[1:], int), np.zeros((len(logits), *data.shape[1:]))
    if "regions_class_order" in dataset:
        probabilities[:, *box] = logits.sigmoid()
        for region, value in zip(probabilities, dataset["regions_class_order"], strict=True):
            labels[region > 0.5] = value
    else:
        probabilities[0] = 1
        probabilities[:, *box] = logits.softmax(0)
        labels = probabilities.argmax(0)
    back = np.argsort(order)
    return labels.transpose(back), probabilities.transpose(0, *back + 1)


def _normalised(image, scheme, mask, statistics):
    if scheme == "CTNormalization":
        clipped = image.clip(statistics["percentile_00_5"], statistics["percentile_99_5"])
        return (clipped - statistics["mean"]) / statistics["std"]
    if scheme == "ZScoreNormalization" and mask is not None:
        return np.where(mask, (image - image[mask].mean()) / image[mask].std(), image)
    return {
        "ZScoreNormalization": (image - image.mean()) / image.std(),
        "RescaleTo01Normalization": (image - image.min()) / np.ptp(image),
        "RGBTo01Normalization": image / 255,
        "NoNormalization": image,
    }[scheme]


def _thick_axis(*spacings):
    for spacing in spacings:
        if max(spacing) > 3 * min(spacing):
            return int(np.argmax(spacing)) if list(spacing).count(max(spacing)) == 1 else None
    return None


def _resampled(image, shape, order, thick=None):
    if thick is None:
        factors = np.divide(shape, image.shape)
        zoomed = ndimage.zoom(image.astype(float), factors, order=order, mode="nearest", grid_mode=True)
        return zoomed.clip(image.min(), image.max())
    slices = np.array([_resampled(one, np.delete(shape, thick), order) for one in np.moveaxis(image, thick, 0)])
    positions = len(slices) / shape[thick] * (np.arange(shape[thick]) + 0.5) - 0.5
    nearest = ndimage.map_coordinates(np.arange(len(slices)), [positions], order=0, mode="nearest")
    return np.moveaxis(slices[nearest], 0, thick)


def _trilinear(image, shape, *_):
    return F.interpolate(torch.tensor(image)[None, None], tuple(shape), mode="trilinear")[0, 0].numpy()


def _slide(weights, image, patch, mirror_axes):
    window = [1, *patch][-3:]
    missing = np.maximum(0, np.subtract(window, image.shape[1:]))
    padded = np.pad(image, [(0, 0), *zip(missing // 2, missing - missing // 2, strict=True)])
    peak = np.zeros(patch)
    peak[tuple(side // 2 for side in patch)] = 1
    gaussian = ndimage.gaussian_filter(peak, [side / 8 for side in patch], mode="constant").reshape(window)
    starts = [
        range(size) if side == 1 else np.round(np.linspace(0, size - side, math.ceil(2 * (size - side) / side) + 1))
        for size, side in zip(padded.shape[1:], window, strict=True)
    ]
    mirrorings = [
        [2 + axis for axis, is_mirrored in zip(mirror_axes, choice, strict=True) if is_mirrored]
        for choice in product((False, True), repeat=len(mirror_axes))
    ]
    sums, total = np.zeros((len(weights["decoder.seg_layers.1.bias"]), *padded.shape[1:])), np.zeros(padded.shape[1:])
    for corner in product(*starts):
        box = tuple(slice(int(start), int(start) + side) for start, side in zip(corner, window, strict=True))
        x = torch.tensor(padded[:, *box]).reshape(1, -1, *patch)
        logits = sum(network(weights, x.flip(axes)).flip(axes) for axes in mirrorings) / len(mirrorings)
        sums[:, *box] += logits.reshape(-1, *window).numpy() * gaussian
        total[box] += gaussian
    kept = (slice(start, start + size) for start, size in zip(missing // 2, image.shape[1:], strict=True))
    return (sums / total)[:, *kept]


def network(weights, x):
    dim = x.ndim - 2
    strides = [stride[-dim:] for stride in STRIDES]

    def operation(name):
        return getattr(F, f"{name}{dim}d")

    def numbered(name, ending):
        return takewhile(lambda each: f"{each}.{ending}" in weights, (f"{name}.{index}" for index in count()))

    def unit(name, x, stride=1):
        kernel = weights[f"{name}.conv.weight"]
        padding = [size // 2 for size in kernel.shape[2:]]
        x = operation("conv")(x, kernel, weights.get(f"{name}.conv.bias"), stride, padding)
        norm = [weights.get(f"{name}.norm.{key}") for key in ("running_mean", "running_var", "weight", "bias")]
        return F.instance_norm(x, *norm) if norm[0] is None else F.batch_norm(x, *norm)

    def stack(name, x, stride=1):
        for each in numbered(f"{name}.convs", "conv.weight"):
            x, stride = F.leaky_relu(unit(each, x, stride)), 1
        return x

    x, skips = stack("encoder.stem", x), []
    for level, stride in enumerate(strides):
        x = stack(f"encoder.stages.{level}.0", x, stride)
        for block in numbered(f"encoder.stages.{level}.blocks", "conv1.conv.weight"):
            skip = operation("avg_pool")(x, stride)
            skip = unit(f"{block}.skip.1", skip) if f"{block}.skip.1.conv.weight" in weights else skip
            branch = unit(f"{block}.conv2", F.leaky_relu(unit(f"{block}.conv1", x, stride)))
            x, stride = F.leaky_relu(branch + skip), 1
        skips.append(x)
    for stage, level in enumerate((1, 0)):
        up = [weights[f"decoder.transpconvs.{stage}.{key}"] for key in ("weight", "bias")]
        x = operation("conv_transpose")(x, *up, strides[level + 1])
        x = stack(f"decoder.stages.{stage}", torch.cat([x, skips[level]], 1))
    return operation("conv")(x, weights["decoder.seg_layers.1.weight"], weights["decoder.seg_layers.1.bias"])
