"""Resampling a scan on a GPU, with the weights that the CPU uses.

The scan passes through the device slab by slab, so the memory that it takes there does not grow with the scan.
"""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from segattn.config.plan import Normalization, Window
from segattn.data.preprocess import resample_on_host
from segattn.runtime.devices import is_out_of_memory, send
from segattn.volumes.resampling import LARGE_SLICE, axis_weights

_SLAB_VOXELS = 1 << 22


def resample_on_device(channel: np.ndarray, scheme: Normalization, out: np.ndarray, device: torch.device) -> None:
    """Clean a channel (x, y, z) and resize it into `out`. The host takes over if the device has no room."""
    try:
        _slab_by_slab(channel, scheme, out, device)
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        resample_on_host(channel, scheme, out)


def _slab_by_slab(channel: np.ndarray, scheme: Normalization, out: np.ndarray, device: torch.device) -> None:
    # Slabs are cut along the first of these axes. A very large slice is cut into rows.
    order = (1, 2, 0) if max(channel[..., 0].size, out[..., 0].size) > LARGE_SLICE else (2, 1, 0)
    source, target = channel.transpose(order), out.transpose(order)
    across, *within = map(axis_weights, source.shape, target.shape)
    depth = max(1, _SLAB_VOXELS * len(target) // max(source.size, target.size))
    for first in range(0, len(target), depth):
        weights = across[first : first + depth]
        needed = slice(weights.indices.min(), weights.indices.max() + 1)
        slab = _cleaned(send(torch.from_numpy(source[needed].astype(np.float32)), device), scheme)
        for axis, along_axis in enumerate([weights[:, needed], *within]):
            slab = _resized(slab.movedim(axis, -1), along_axis).movedim(-1, axis)
        target[first : first + depth] = slab.cpu().numpy()


def _cleaned(slab: Tensor, scheme: Normalization) -> Tensor:
    """Non-finite voxels become background, and a window clips, as on the host."""
    if isinstance(scheme, Window):
        return slab.nan_to_num_(scheme.low, scheme.low, scheme.low).clamp_(scheme.low, scheme.high)
    return slab.nan_to_num_(0, 0, 0)


def _resized(values: Tensor, weights: sparse.csr_array) -> Tensor:
    """Apply weights (new size, size) along the last axis, tap by tap. A product of matrices might round to TF32."""
    counts = np.diff(weights.indptr)
    total = values.new_zeros(*values.shape[:-1], len(counts))
    for tap in range(counts.max()):
        # A voxel with fewer taps takes its last one again, with no weight.
        entries = weights.indptr[:-1] + np.minimum(tap, counts - 1)
        indices = send(torch.from_numpy(weights.indices[entries]), values.device)
        shares = send(torch.from_numpy(weights.data[entries] * (tap < counts)), values.device)
        total.addcmul_(values.index_select(-1, indices), shares)
    return total
