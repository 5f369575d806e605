"""What is typical of a dataset's cases, which a model stores for the review of its predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from segattn.config.typical import Spread, Typical, TypicalLabel
from segattn.planning.fingerprint import Fingerprint
from segattn.volumes.units import voxel_size

# Fewer cases say too little of what is typical, and their mean says too much of each of them.
FEWEST_CASES = 5


def typical_of(fingerprint: Fingerprint) -> Typical | None:
    """None for too few cases. Single slices among volumes are left out, since areas and volumes have no common mean."""
    single_slices = fingerprint.single_slices
    cases = [case for case in fingerprint.cases if (1 in case.shape) == single_slices]
    if len(cases) < FEWEST_CASES:
        return None
    alike = replace(fingerprint, cases=cases)
    extents = zip(alike.shapes.T, alike.spacings_mm.T, strict=True)
    traits = np.stack([np.asarray(case.appearance) for case in cases], axis=-1)
    common = [size for size in alike.label_sizes if len(alike.present(size.name)) >= FEWEST_CASES]
    return Typical(
        single_slices=single_slices,
        log_extent=[None if 1 in sizes else _spread(np.log(sizes * spacings)) for sizes, spacings in extents],
        appearance=[list(map(_spread, channel)) for channel in traits],
        labels={size.name: _typical_label(alike, size.name, size.chord_mm) for size in common},
    )


def _typical_label(fingerprint: Fingerprint, name: str, chord_mm: np.ndarray) -> TypicalLabel:
    pairs = zip(fingerprint.cases, fingerprint.structures(name), strict=True)
    held = [(case, found) for case, found in pairs if found]
    drawn = sum(name not in case.not_drawn for case in fingerprint.cases)
    return TypicalLabel(
        # Laplace's rule: a label that every case held may still be absent from the next.
        presence=_rounded((len(held) + 1) / (drawn + 2)),
        log_size=_spread(np.log([found.voxels * voxel_size(case.shape, case.spacing_mm) for case, found in held])),
        parts=max(found.parts for _, found in held),
        thickness_mm=list(map(_rounded, chord_mm)),
    )


def _spread(values: Sequence[float] | np.ndarray) -> Spread:
    return Spread(mean=_rounded(np.mean(values)), std=_rounded(np.std(values)))


def _rounded(value: float | np.floating) -> float:
    return float(f"{value:.4g}")
