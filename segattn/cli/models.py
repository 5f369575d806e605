"""The commands that bring a model in or hand one over. Their docstrings are the text of `--help`."""

from pathlib import Path

import segattn
from segattn.cli.options import Repeatable
from segattn.cli.tables import print_line


def pack(model: Path, /, *, out: Path, overwrite: bool = False) -> None:
    """Write a model and its card to one zip file, which serves wherever a model does. It names no case.

    Args:
        model: A run folder, whose validation scores go on the card, or a model folder.
        out: The file, which ends in .zip.
        overwrite: Replace an earlier file of that name.
    """
    card = segattn.pack(model, out, overwrite=overwrite)
    scores = "" if card["validation"] else ", which has no validation scores, since no run came with the model"
    print_line(f"Wrote {out}. Before you hand it over, read its card.html{scores}.")


def export(model: Path, /, *, out: Path, overwrite: bool = False) -> None:
    """Write a model's network as ONNX, with its facts and a script that predicts without torch.

    Args:
        model: A model folder, a packed model or a run folder.
        out: The file, which ends in .onnx.
        overwrite: Replace an earlier export there.
    """
    difference = segattn.load_model(model, device="cpu").export(out, overwrite=overwrite)
    print_line(f"Wrote {out}, {out}.json and {out}.py. Its logits match torch's to a relative {difference:.1g}.")


def import_nnunet(
    folder: Path,
    /,
    *,
    out: Path,
    like: Path | None = None,
    fold: Repeatable = (),
    checkpoint: str = "checkpoint_final.pth",
    overwrite: bool = False,
) -> None:
    """Convert a trained model of nnU-Net v2 into a model folder that gives the same masks.

    Args:
        folder: The folder that holds plans.json, dataset.json and the folds.
        out: The model folder to write.
        like: One of the training scans, which shows the orientation that they were stored in.
        fold: Take only this fold, such as 0 or all. Repeat it for more. By default the numbered folds are taken.
        checkpoint: The name of each fold's file.
        overwrite: Replace an earlier model there.
    """
    model = segattn.import_nnunet(folder, out, like=like, fold=fold, checkpoint=checkpoint, overwrite=overwrite)
    plan, folds = model.plan, model._spec.folds or 1
    print_line(f"Wrote {out}: a {plan.dim}D model of {folds} fold(s), with {len(plan.label_map.names)} label(s).")
