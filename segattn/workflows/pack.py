"""`segattn pack`: a model and its card as one file, to hand over."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from segattn.config import Plan
from segattn.config.schema import validated
from segattn.errors import AnyPath, InputError
from segattn.evaluation.summary import summarize
from segattn.inference.model import Model, load_model
from segattn.inference.model_folder import DESCRIPTION
from segattn.inference.packed import is_packed, unpacked, write_zip
from segattn.reports.model_card import History, Validation, card_page, model_card
from segattn.runs.folder import ENVIRONMENT, read_record
from segattn.runtime.outputs import OutputFolder, json_text

_CARD, _PAGE = "card.json", "card.html"


def pack(model: Model | AnyPath, out: AnyPath, *, overwrite: bool = False) -> dict[str, Any]:
    """Write a model and its card to one zip file, which serves wherever a model folder does.

    Args:
        model: A run folder, a model folder, a packed model or a `Model`. The card's validation scores come from the
            run, so give that if you have it.
        out: The file, which ends in .zip. It holds no case name and no path.
        overwrite: Replace an earlier file of that name.

    Returns:
        The card, with the fields of the zip's `card.json`.

    Raises:
        InputError: The model cannot be opened, or `out` exists or does not end in .zip.

    Example:
        >>> card = segattn.pack("runs/first", "first.zip")
        >>> card["validation"]["cases"]
        1
        >>> segattn.load_model("first.zip").plan.dim
        3
    """
    out = Path(out)
    if out.suffix.lower() != ".zip" or out.is_dir():
        raise InputError("This is not the name of a zip file.", "Give one that ends in .zip.", out)
    folder = OutputFolder(out.parent)
    folder.claim(out.name, overwrite=overwrite)
    loaded = model if isinstance(model, Model) else load_model(model, device="cpu")
    history = History() if isinstance(model, Model) else _history(Path(model), loaded.plan)
    card = model_card(loaded._spec, len(loaded._networks), history)
    with TemporaryDirectory(prefix="segattn-model-") as files, folder.write(out.name) as path:
        loaded.save(files)
        Path(files, _CARD).write_text(json_text(card), encoding="utf-8")
        Path(files, _PAGE).write_text(card_page(card), encoding="utf-8")
        write_zip(Path(files), path)
    return card


def _history(path: Path, plan: Plan) -> History:
    """From the model's run, or else from the card that it came with."""
    if is_packed(path):
        with unpacked(path) as folder:
            return _history(folder, plan)
    if (path / _CARD).is_file():
        card = read_record(path / _CARD, *History.model_fields)
        return validated(History, {key: card[key] for key in History.model_fields}, path / _CARD)
    path = path.resolve()
    fold = path.parent if path.name == "model" and (path / DESCRIPTION).is_file() else path
    run = fold.parents[1] if fold.parent.name == "folds" else fold
    scores, environment = fold / "validation" / "scores.json", run / ENVIRONMENT
    cases = read_record(scores, "cases")["cases"] if scores.is_file() else {}
    return History(
        validation=Validation.of(summarize(cases, plan.label_map.names)) if cases else None,
        trained_with=read_record(environment, "packages")["packages"] if environment.is_file() else {},
    )
