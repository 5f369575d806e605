"""Reading the labels of a case whose mask holds named structures."""

from collections.abc import Iterator
from dataclasses import replace
from functools import reduce

import numpy as np

from segattn.data.alignment import aligned_mask
from segattn.data.cases import Case
from segattn.io.structures import HALF, named_structures
from segattn.runtime.choices import GridMismatch
from segattn.volumes.geometry import Volume


def structure_masks(
    case: Case, image: Volume, grid_mismatch: GridMismatch, threshold: float = HALF
) -> Iterator[tuple[str, np.ndarray]]:
    """Each label that the case has, and the union of its structures as booleans (i, j, k) on the image's grid."""
    structures = named_structures(case.masks[0], image, threshold) or []
    for label, names in sorted((case.structures or {}).items()):
        masks = (structure.mask() for structure in structures if structure.name in names)
        union = reduce(lambda first, second: first.with_array(first.array | second.array), masks)
        yield label, aligned_mask(replace(union, array=union.array.view(np.uint8)), image, grid_mismatch) != 0
