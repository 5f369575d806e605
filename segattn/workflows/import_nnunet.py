"""`segattn import-nnunet`: a trained nnU-Net as a model folder."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from segattn.errors import AnyPath, gathered_warnings

if TYPE_CHECKING:
    from segattn.inference.model import Model


@gathered_warnings()
def import_nnunet(
    folder: AnyPath,
    out: AnyPath,
    *,
    like: AnyPath | None = None,
    fold: int | str | Sequence[int | str] = (),
    checkpoint: str = "checkpoint_final.pth",
    overwrite: bool = False,
) -> "Model":
    """Convert a trained model of nnU-Net v2 into one of segattn's, which gives the same masks.

    Args:
        folder: The folder that holds `plans.json`, `dataset.json` and `fold_*/`.
        out: The model folder to write.
        like: One of the training scans, which shows the orientation that they were stored in. It is not needed for
            pictures, nor if nnU-Net's reader turned every scan to RAS.
        fold: The fold to take, such as 0 or "all", or several. By default the numbered folds become an ensemble, and
            "all" is taken if there are none.
        checkpoint: The name of each fold's file.
        overwrite: Replace a model that is there already.

    Returns:
        The model, on the CPU.

    Raises:
        InputError: A file is missing or damaged, `like` is needed, the model is a cascade or has a part that segattn
            does not know, a checkpoint holds code, or `out` holds a model already. Nothing is written then.

    Example:
        >>> model = segattn.import_nnunet("nnUNetTrainer__nnUNetPlans__3d_fullres", "imported", like="scan.nii.gz")
        >>> model.predict("scan.nii.gz").name
        'scan'
    """
    import torch

    from segattn.inference.model import Model
    from segattn.inference.nnunet.folder import read_nnunet

    folds = [fold] if isinstance(fold, int | str) else fold
    spec, networks = read_nnunet(Path(folder), None if like is None else Path(like), checkpoint, folds)
    model = Model(spec, networks, torch.device("cpu"))
    model.save(out, overwrite=overwrite)
    return model
