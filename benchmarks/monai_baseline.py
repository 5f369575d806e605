"""MONAI's AttentionUnet as its tutorials train it, in a bare loop on single-channel scans that are held in memory.

Widths 16 to 128, fp32, AdamW at a constant 1e-3, and Dice over the batch plus cross-entropy. A batch is two patches,
half of them near a label. One resampling a patch crops, mirrors and, half of the time, turns by up to 0.2 rad and
scales by up to 10%. Intensities are then scaled and shifted. Scans keep their own spacing.
"""

from collections.abc import Sequence
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
import torch.nn.functional as F
from monai.inferers import SlidingWindowInferer
from monai.losses import DiceCELoss
from monai.networks.nets import AttentionUnet
from nibabel import orientations
from scipy.spatial.transform import Rotation

WIDTHS, PATCH, BATCH = [16, 32, 64, 128], [32, 48, 32], 2


def read(path: Path) -> torch.Tensor:
    return torch.from_numpy(nib.as_closest_canonical(nib.load(path)).get_fdata(dtype=np.float32).copy())[None, None]


def standardized(image: torch.Tensor) -> torch.Tensor:
    deviation, mean = torch.std_mean(image)
    return (image - mean) / deviation


def scans(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.nii.gz"))


class MonaiBaseline:
    def __init__(self, dataset: Path, patch: Sequence[int] = PATCH, mirror: Sequence[int] = (0,), seed: int = 0):
        torch.manual_seed(seed)
        self._rng, self._patch, self._mirror = np.random.default_rng(seed), np.array(patch), list(mirror)
        self._images = [standardized(read(path)) for path in scans(dataset / "imagesTr")]
        self._masks = [read(path) for path in scans(dataset / "labelsTr")]
        self._labelled = [np.argwhere(mask[0, 0].numpy()) for mask in self._masks]
        self._offsets = torch.from_numpy(np.moveaxis(np.indices(patch), 0, -1) - (self._patch - 1) / 2).float()
        self._network = AttentionUnet(3, 1, 1 + max(int(mask.max()) for mask in self._masks), WIDTHS, (2, 2, 2))
        self._optimizer = torch.optim.AdamW(self._network.parameters(), 1e-3, weight_decay=1e-5)
        self._loss = DiceCELoss(include_background=False, to_onehot_y=True, softmax=True, batch=True)

    def step(self) -> None:
        images, masks = zip(*map(self._sample, self._rng.integers(len(self._images), size=BATCH)), strict=True)
        self._optimizer.zero_grad()
        self._loss(self._network.train()(torch.cat(images)), torch.cat(masks)).backward()
        self._optimizer.step()

    @torch.no_grad()
    def predict(self, images: Path, out: Path) -> None:
        out.mkdir(parents=True, exist_ok=True)
        inferer = SlidingWindowInferer(self._patch.tolist(), 4, overlap=0.5, mode="gaussian")
        for path in scans(images):
            mask = inferer(standardized(read(path)), self._network.eval()).argmax(1)[0].byte().numpy()
            affine = nib.load(path).affine
            back = orientations.ornt_transform(orientations.axcodes2ornt("RAS"), nib.io_orientation(affine))
            nib.save(nib.Nifti1Image(orientations.apply_orientation(mask, back), affine), out / path.name)

    def _sample(self, case: int) -> tuple[torch.Tensor, torch.Tensor]:
        rng, patch, shape = self._rng, self._patch, np.array(self._masks[case].shape[2:])
        spare = (shape - patch) / 2
        play = np.maximum(spare, 2)
        shift = rng.uniform(-play, play)
        if rng.random() < 0.5 and len(self._labelled[case]):
            shift = (rng.choice(self._labelled[case]) - shape / 2 + patch * rng.uniform(-0.25, 0.25, 3)).clip(
                -play, play
            )
        # Whole voxels, so that a patch which is not turned is not blurred.
        shift = np.round(shift + spare) - spare
        matrix = np.eye(3)
        matrix[self._mirror] *= rng.choice([-1, 1], (len(self._mirror), 1))
        if rng.random() < 0.5:
            matrix = rng.uniform(0.9, 1.1) * Rotation.from_rotvec(rng.uniform(-0.2, 0.2, 3)).as_matrix() @ matrix
        points = self._offsets @ torch.tensor(matrix.T).float() + torch.tensor(shift).float()
        grid = (points * torch.tensor(2 / shape).float()).flip(-1)[None]
        image = F.grid_sample(self._images[case], grid, "bilinear", align_corners=False)
        mask = F.grid_sample(self._masks[case], grid, "nearest", align_corners=False)
        return rng.uniform(0.9, 1.1) * image + rng.uniform(-0.1, 0.1), mask
