"""Segment a NIfTI scan with an exported model, as `segattn predict --precision fp32` does.

    pip install nibabel numpy onnx onnxruntime scipy
    python model.onnx.py SCAN.nii.gz --out MASK.nii.gz

`segattn export` copies this script beside the graph and its facts, and it finds both by its own name. It needs neither
torch nor segattn. Whatever it cannot do as segattn does, it refuses.
"""

import argparse
import json
import math
import os
from itertools import permutations, product
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
import onnx
from scipy import ndimage, sparse, special

Facts = dict[str, Any]
GEOMETRY = ["pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"]
GEOMETRY += ["quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"]


def read(file: Path, facts: Facts) -> tuple[np.ndarray, np.ndarray, Any]:
    """The voxels (channels, i, j, k), their steps along i, j and k as columns in the model's units, and the header."""
    if not file.name.lower().endswith((".nii", ".nii.gz")):
        raise ValueError(f"{file} is not a NIfTI file. Convert it, or use segattn.")
    image: Any = nibabel.load(file)
    with nibabel.openers.ImageOpener(str(file)) as stream:
        # The loaded header has been mended, and would no longer show that a size is missing.
        header = type(image.header).from_fileobj(stream, check=False)
    shape = (*image.shape, 1, 1)[:3]
    voxels = np.moveaxis(image.get_fdata(dtype=np.float32).reshape(*shape, -1), 3, 0)
    placed = type(header)(header.binaryblock, header.endianness, check=False)
    pixdim = np.nan_to_num(np.abs(header["pixdim"][1:4]), posinf=0)
    placed["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.where(pixdim > 0, pixdim, 1)]
    stated = [(header["sform_code"], placed.get_sform), (header["qform_code"], placed.get_qform)]
    forms = [get()[:3, :3] for code, get in stated if code > 0]
    hands = {np.sign(np.linalg.det(form)) for form in forms}
    if hands not in ({1}, {-1}):
        raise ValueError(f"The header of {file} does not settle left and right. Correct its sform and qform.")
    lengths, extended = np.linalg.norm(forms[0], axis=0), np.array(shape) > 1
    if facts["ignores_spacing"]:
        return voxels, forms[0] / lengths, header
    if not (pixdim > 0)[extended].all() or header["intent_name"] == b"size unknown":
        raise ValueError(f"The header of {file} does not give the size of its voxels.")
    spacing = lengths
    if np.allclose(lengths[extended], 1, atol=1e-4) and not np.allclose(pixdim[extended], 1, atol=1e-3):
        if not facts["calibrated"]:
            raise ValueError(f"Only pixdim gives the spacing of {file}, and the model may have learnt without it.")
        spacing = placed["pixdim"][1:4]
    mm_per_unit = {1: 1000, 3: 0.001}.get(int(header["xyzt_units"]) & 7, 1)
    return voxels, forms[0] / lengths * spacing * mm_per_unit, header


def nearest_ras(steps: np.ndarray) -> tuple[list[int], tuple[int, ...]]:
    """The stored axes that run nearest to right, front and head, and which of those three run backwards."""
    directions = steps / np.linalg.norm(steps, axis=0)
    fits = sorted((np.abs(directions[range(3), axes]).sum(), list(axes)) for axes in permutations(range(3)))
    (second, _), (best, axes) = fits[-2:]
    if best - second < 1e-3:
        raise ValueError("The scan is tilted by 45 degrees, so two orientations are equally near to RAS.")
    return axes, tuple(np.flatnonzero(directions[range(3), axes] < 0).tolist())


def resize(volume: np.ndarray, shape: Any, *, average: bool) -> np.ndarray:
    """Interpolate linearly over the same field of view. With `average`, an axis that shrinks is averaged."""
    for axis, (old, new) in enumerate(zip(volume.shape, shape, strict=True)):
        radius = max(old / new, 1) if average else 1
        at = (np.arange(new) + 0.5) * old / new - 0.5
        near = np.floor(at)[:, None].astype(int) + np.arange(-math.ceil(radius), math.ceil(radius) + 1)
        shares = np.maximum(0, radius - np.abs(near - at[:, None]))
        shares = (shares / shares.sum(1, keepdims=True)).astype(np.float32)
        places = np.arange(new).repeat(near.shape[1]), near.clip(0, old - 1).ravel()
        rows = np.moveaxis(volume, axis, 0)
        mixed = sparse.csr_array((shares.ravel(), places), (new, old)) @ rows.reshape(old, -1)
        volume = np.moveaxis(mixed.reshape(new, *rows.shape[1:]), 0, axis)
    return volume


def prepare(channel: np.ndarray, scheme: Facts, shape: Any) -> np.ndarray:
    """Clip, resample and normalise one channel."""
    low, high = scheme.get("low"), scheme.get("high")
    channel = np.nan_to_num(channel, nan=low or 0, posinf=low or 0, neginf=low or 0)
    if scheme["kind"] != "zscore":
        return (resize(channel.clip(low, high), shape, average=True) - scheme["mean"]) / scheme["std"]
    channel = resize(channel, shape, average=True)
    values = channel[channel != 0].astype(float)
    mean, std = (float(values.mean()), float(values.std())) if values.size else (0, 0)
    return (channel - mean) / (std if std > 1e-5 * abs(mean) else abs(mean) or 1)


def body_box(image: np.ndarray, patch: list[int]) -> tuple[slice, ...]:
    """The box around all that is brighter than the plain background, or the whole image if that saves too little."""
    inside = np.any([channel > 0.9 * channel.min() for channel in image], axis=0)
    for tight in ndimage.find_objects(inside.astype(np.uint8)):
        sides = np.minimum(inside.shape, np.maximum(patch, [span.stop - span.start + 8 for span in tight]))
        starts = (([span.start + span.stop for span in tight] - sides) // 2).clip(0, inside.shape - sides)
        if sides.prod() <= 0.9 * inside.size:
            return tuple(map(slice, starts, starts + sides))
    return np.s_[:, :, :]


def starts_of(size: int, side: int, shared: int) -> list[int]:
    room = max(0, size - side)
    return np.linspace(0, room, math.ceil(room / max(1, side - shared)) + 1).round().astype(int).tolist()


def choose_window(shape: Any, rules: Facts, streamed: int) -> tuple[list[int], list[int]]:
    """The size of segattn's windows over an image of this shape, and how many voxels neighbours share."""
    patch, axes = rules["patch"], list(zip(shape, rules["patch"], rules["multiples"], strict=True))
    if rules["growth"] == 1 or rules["fixed"]:
        window = [math.ceil(size / step) * step if side < size <= 1.5 * side else side for size, side, step in axes]
        window = patch if rules["fixed"] or math.prod(window) > 2**20 else window
        return window, [math.ceil(rules["overlap"] * side) for side in window]

    def values_held(window: Any) -> int:
        slab = math.prod(shape) // shape[streamed] * window[streamed]
        return math.prod(window) * (6 * rules["width"] + rules["classes"]) + slab * rules["classes"]

    def work(window: Any) -> int:
        return math.prod(window) * math.prod(map(len, map(starts_of, shape, window, shared)))

    shared = [math.ceil(rules["overlap"] * side) for side in patch]
    choices = []
    for axis, (size, side, step) in enumerate(axes):
        longest = side if axis == rules["slice_axis"] else int(rules["growth"] * side)
        sides = [side, *range(side - side % step + step, longest + 1, step)]
        choices.append({len(starts_of(size, side, shared[axis])): side for side in reversed(sides)}.values())
    most = max(275 * 2**20, 1.1 * values_held(patch))
    return list(min((window for window in product(*choices) if values_held(window) <= most), key=work)), shared


def blend(image: np.ndarray, session: Any, facts: Facts, streamed: int) -> np.ndarray:
    """The probabilities (outputs, x, y, z), as a Gaussian-weighted mean over the windows."""
    rules, shape = facts["windows"], image.shape[1:]
    window, shared = choose_window(shape, rules, streamed)
    if window != rules["patch"] and not facts["any_size"]:
        raise ValueError(
            f"segattn takes windows of {window} voxels here, and this graph only {rules['patch']}. "
            "With --patch-windows it uses those, and the mask may differ a little from segattn's."
        )
    gaps = np.maximum(0, np.subtract(window, shape))
    image = np.pad(image, [(0, 0), *zip(gaps // 2, gaps - gaps // 2, strict=True)])
    weight = np.ones((), np.float32)
    for side, patch in zip(window, rules["patch"], strict=True):
        taper = min(side, int(1.5 * patch))
        past_the_flat = np.maximum(0, np.abs(np.arange(side) - (side - 1) / 2) - (side - taper) / 2)
        weight = np.multiply.outer(weight, np.exp(-32 * (past_the_flat / taper) ** 2), dtype=np.float32)
    sums = np.zeros((len(facts["outputs"]), *image.shape[1:]), np.float32)
    weights = np.zeros_like(sums[0])
    for corner in product(*map(starts_of, shape, window, shared)):
        box = tuple(map(slice, corner, np.add(corner, window)))
        part = image[:, *box] if facts["slice_axis"] is None else image[:, *box].squeeze(1 + facts["slice_axis"])
        logits = session.run(None, {"image": np.ascontiguousarray(part[None])})[0].reshape(-1, *window)
        activated = special.softmax(logits, 0) if facts["activation"] == "softmax" else special.expit(logits)
        sums[:, *box] += weight * activated
        weights[box] += weight
    sums /= weights
    return sums[:, *map(slice, gaps // 2, gaps // 2 + shape)]


def to_mask(probabilities: np.ndarray, shape: Any, facts: Facts) -> np.ndarray:
    """The mask (1, x, y, z) on the scan's grid, or one mask of zeros and ones for each of the overlapping labels."""
    outputs, overlapping = facts["outputs"], facts["overlapping"]
    mask = np.full((len(outputs) if overlapping else 1, *shape), facts["background"], facts["mask_type"])
    best = np.zeros(shape, np.float32)
    for index in facts["painting_order"] or range(len(outputs)):
        scores = resize(probabilities[index], shape, average=False)
        wins = scores > (best if facts["activation"] == "softmax" else 0.5)
        mask[index if overlapping else 0][wins] = 1 if overlapping else outputs[index]["value"]
        best = np.maximum(best, scores)
    for index, output in enumerate(outputs):
        if output["name"] in facts["largest_part"]:
            volume, value = (mask[index].T, 1) if overlapping else (mask[0].T, output["value"])
            parts, _ = ndimage.label(volume == value, np.ones((3, 3, 3)))
            largest = 1 + np.bincount(parts.ravel(), minlength=2)[1:].argmax()
            volume[(parts > 0) & (parts != largest)] = facts["background"]
    return mask


def segment(voxels: np.ndarray, steps: np.ndarray, session: Any, facts: Facts) -> np.ndarray:
    """The mask of a scan (channels, i, j, k), in the scan's own order of axes."""
    if len(voxels) != len(facts["normalization"]):
        raise ValueError(f"The scan has {len(voxels)} channel(s), and the model takes {len(facts['normalization'])}.")
    axes, backwards = nearest_ras(steps)
    channels = [np.flip(channel.transpose(axes), backwards) for channel in voxels]
    own, across = channels[0].shape, facts["slice_axis"]
    sizes = np.floor(own * np.linalg.norm(steps, axis=0)[axes] / facts["spacing_mm"] + 0.501).clip(min=1)
    shape = [own[axis] if axis == across or own[axis] == 1 else int(sizes[axis]) for axis in range(3)]
    if len(channels) * math.prod(shape) > 2e9:
        raise ValueError(f"At the model's spacing the scan has {shape} voxels, past the limit of 2e9. Check its units.")
    image = np.stack(list(map(prepare, channels, facts["normalization"], [shape] * len(channels))), dtype=np.float32)

    # The windows depend on the axis along which segattn streams the scan.
    patch, extent = facts["windows"]["patch"], np.maximum(own, shape)
    streamed = 2 if across is None else across
    columns, rows = (axis for axis in range(3) if axis != streamed)
    if across is not None and extent[columns] * extent[rows] > 2**22 and extent[across] * patch[rows] < extent[rows]:
        streamed = rows
    box = body_box(image, patch) if facts["windows"]["skip_background"] else np.s_[:, :, :]
    probabilities = np.zeros((len(facts["outputs"]), *shape), np.float32)
    probabilities[0] = facts["activation"] == "softmax"
    probabilities[:, *box] = blend(image[:, *box], session, facts, streamed)
    masks = to_mask(probabilities, own, facts)
    return np.stack([np.flip(mask, backwards).transpose(np.argsort(axes)) for mask in masks])


def open_graph(graph: bytes) -> Any:
    """The file declares the patch as its size, for programs that need a fixed one. Here the size is left open."""
    # ONNX Runtime reports to its makers as it is imported, unless this is set by then.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    model = onnx.load_from_string(graph)
    for port in (*model.graph.input, *model.graph.output):
        for axis, size in enumerate(port.type.tensor_type.shape.dim[2:]):
            size.dim_param = f"side{axis}"
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # It would print each error as well as raise it.
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])


def predict(graph: Path, scans: list[Path], out: Path, patch_windows: bool = False) -> None:
    facts = json.loads(Path(f"{graph}.json").read_text(encoding="utf-8"))
    facts["windows"]["fixed"] |= patch_windows
    if facts["not_reproduced"]:
        raise ValueError(f"This script cannot reproduce the model's {', '.join(facts['not_reproduced'])}. Use segattn.")
    if out.exists() or not out.name.endswith((".nii", ".nii.gz")):
        raise ValueError(f"{out} is not the name of a new NIfTI file.")
    voxels, steps, headers = zip(*(read(scan, facts) for scan in scans), strict=True)
    grids = [nibabel.load(scan).affine for scan in scans]  # type: ignore[attr-defined]
    if len({each.shape[1:] for each in voxels}) > 1 or not np.allclose(grids, grids[0], atol=1e-3):
        raise ValueError("The channels are not stored on one grid.")
    masks = segment(np.concatenate(voxels), steps[0], open_graph(graph.read_bytes()), facts)
    stored = np.moveaxis(masks, 0, 3) if facts["overlapping"] else masks[0].reshape(headers[0].get_data_shape()[:3])
    # A blank header keeps the patient's text out.
    kind = nibabel.Nifti2Image if isinstance(headers[0], nibabel.Nifti2Header) else nibabel.Nifti1Image
    image = kind(stored, None, dtype=stored.dtype)
    for field in GEOMETRY:
        image.header[field] = headers[0][field]
    image.to_filename(out)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scans", type=Path, nargs="+", help="the scan, or a file for each channel in the model's order")
    parser.add_argument("--out", type=Path, required=True, help="the mask, a new .nii.gz file")
    parser.add_argument("--patch-windows", action="store_true", help="use no window larger than the training patch")
    try:
        predict(Path(__file__).with_suffix(""), **vars(parser.parse_args()))
    except (ValueError, OSError, EOFError, nibabel.filebasedimages.ImageFileError) as error:
        parser.exit(2, f"{error}\n")
