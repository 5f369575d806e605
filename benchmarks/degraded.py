"""Ways to spoil a scan and its mask. Each draws its strength at random, from slight to severe."""

import numpy as np
from scipy import ndimage

from segattn import Volume

Pair = tuple[Volume, Volume]


def plain(scan: Volume, mask: Volume, rng: np.random.Generator) -> Pair:
    return scan, mask


def noise(scan: Volume, mask: Volume, rng: np.random.Generator) -> Pair:
    """Gaussian, of 5% to 50% of the range of the intensities."""
    low, high = np.percentile(scan.array, (1, 99))
    deviation = rng.uniform(0.05, 0.5) * (high - low)
    return scan.with_array(scan.array + deviation * rng.standard_normal(scan.array.shape, np.float32)), mask


def blur(scan: Volume, mask: Volume, rng: np.random.Generator) -> Pair:
    """Gaussian, with a deviation of 0.5% to 4% of the longest side."""
    grid = scan.grid
    sigma_mm = rng.uniform(0.005, 0.04) * max(grid.spacing_mm * grid.shape)
    return scan.with_array(ndimage.gaussian_filter(scan.array, [0, *sigma_mm / grid.spacing_mm])), mask


def orientation(scan: Volume, mask: Volume, rng: np.random.Generator) -> Pair:
    """A header in which one axis points the wrong way, or two have changed places."""
    first, second = rng.choice([axis for axis, size in enumerate(scan.grid.shape) if size > 1], 2, replace=False)
    wrong = np.eye(4)
    if rng.random() < 0.5:
        wrong[first, first] = -1
    else:
        wrong[[first, second]] = wrong[[second, first]]
    return Volume(scan.array, wrong @ scan.affine, scan.source), Volume(mask.array, wrong @ mask.affine)


def cropping(scan: Volume, mask: Volume, rng: np.random.Generator) -> Pair:
    """30% to 60% is cut off one end of one axis."""
    axis = rng.choice([axis for axis, size in enumerate(scan.grid.shape) if size > 3])
    size = scan.grid.shape[axis]
    kept = np.arange(round(size * rng.uniform(0.4, 0.7)))
    kept = kept if rng.random() < 0.5 else kept + size - len(kept)
    return tuple(Volume(volume.array.take(kept, 1 + axis), volume.affine, scan.source) for volume in (scan, mask))


def contrast(scan: Volume, mask: Volume, rng: np.random.Generator) -> Pair:
    """A gamma between 1/4 and 4, and in one case of three the negative."""
    low, high = np.percentile(scan.array, (1, 99)).tolist()
    shares = ((scan.array - low) / (high - low)).clip(0, 1) ** 4 ** rng.uniform(-1, 1)
    return scan.with_array(low + (high - low) * (1 - shares if rng.random() < 1 / 3 else shares)), mask


def other_anatomy(other: Volume, like: Volume) -> Volume:
    """The middle of another scan as it is, at most half as long again as `like`. That bounds the time it takes."""
    spacing, shape = other.grid.spacing_mm, np.array(other.grid.shape)
    kept = np.ceil(1.5 * like.grid.spacing_mm * like.grid.shape / spacing).astype(int).clip(1, shape)
    kept[np.array(like.grid.shape) == 1] = 1
    box = tuple(map(slice, (shape - kept) // 2, (shape - kept) // 2 + kept))
    return Volume(other.array[:1, *box], other.affine, other.source)


def disguised_anatomy(other: Volume, like: Volume) -> Volume:
    """Another scan with the very grid and the range of intensities of `like`, so that no header gives it away."""
    voxels = other.array[0]
    if like.grid.shape[2] == 1:
        voxels = voxels[:, :, [voxels.shape[2] // 2]]
    voxels = ndimage.zoom(voxels, np.divide(like.grid.shape, voxels.shape), order=1)
    own, wanted = (np.percentile(array, (1, 99)) for array in (voxels, like.array))
    return like.with_array(np.stack([np.interp(voxels, own, wanted).astype(np.float32)] * len(like.array)))


DEGRADATIONS = (noise, blur, orientation, cropping, contrast)
