"""`segattn evaluate`: score a folder of predictions against masks or a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from segattn.config import Settings
from segattn.config.files import ConfigSource, Overrides, load_settings
from segattn.data.alignment import aligned_mask
from segattn.data.cases import Case
from segattn.data.reading import read_scan
from segattn.errors import AnyPath, InputError, gathered_warnings, warn, without_warnings
from segattn.evaluation.folders import read_pair, score_pairs
from segattn.evaluation.references import References, find_pairs
from segattn.evaluation.summary import SCORE_FILES, Evaluation, write_scores
from segattn.runs.folder import REPORT, claim_for_report
from segattn.runtime.outputs import OutputFolder
from segattn.runtime.progress import Progress
from segattn.volumes.colours import label_colours
from segattn.volumes.geometry import Volume
from segattn.volumes.labels import LabelMap
from segattn.volumes.sizes import SizeOption

# The report shows this many of the worst cases.
_DRAWN = 3


@gathered_warnings()
def evaluate(
    predictions: AnyPath,
    references: AnyPath,
    *,
    image: Sequence[str] = (),
    label: str | None = None,
    tolerance_mm: float | None = None,
    spacing_mm: SizeOption = None,
    config: ConfigSource = None,
    overrides: Overrides = None,
    out: AnyPath | None = None,
    allow_missing: bool = False,
    overwrite: bool = False,
    progress: bool = True,
) -> Evaluation:
    """Score masks by overlap, surface, volume and lesions, for each case and label.

    Args:
        predictions: A folder of masks, or one mask. Where it holds `masks/<case>/`, each label is read from there.
        references: A folder of masks, one mask, or any dataset, with the labels, patients and sizes that it declares.
            Masks are paired by case name. Of a dataset's test, validation and training cases, the first part that has
            any prediction is scored.
        image: Patterns for the scans under `references`, as for `--image`. Scans give their names and sizes, and
            are shown in the report.
        label: A pattern for the masks under `references`, as for `--label`. It needs no `image`.
        tolerance_mm: How far apart two surfaces may lie and still agree, for surface Dice. By default 2.
        spacing_mm: The size of the voxels, such as 0.2 or [1.5, 1.5, 10], in the file's own order of axes. It outranks
            what the files say.
        config: Settings, of which `tolerance_mm` and those on labels and masks are used. Without `labels`, those
            of the dataset count. In a folder of masks every non-zero value is a label, unless a `dataset.json` beside
            it declares regions or an ignore label.
        overrides: Settings by dotted key.
        out: A folder for `scores.csv`, `scores.json` and `report.html`.
        allow_missing: Score a reference without a prediction as a miss, instead of refusing it.
        overwrite: Replace earlier scores in `out`.
        progress: Show progress on stderr.

    Returns:
        The scores of each case and label, and their means.

    Raises:
        InputError: A mask is unreadable, lies on another grid than its partner, or has no prediction.

    Example:
        >>> segattn.evaluate("new_labels", "new_labels").mean["dice"]
        1.0
    """
    settings = load_settings(config, overrides, image, label, tolerance_mm=tolerance_mm, spacing_mm=spacing_mm)
    folder = None if out is None else OutputFolder(out)
    if folder:
        claim_for_report(folder, *SCORE_FILES, overwrite=overwrite)
    found = find_pairs(
        Path(predictions), Path(references), settings, patterns_given=bool(image or label), allow_missing=allow_missing
    )
    evaluation, labels = score_pairs(Progress(progress).track(found.pairs, "Scoring"), found, settings)
    if folder:
        write_scores(evaluation, folder)
        folder.write_text(REPORT, _report(evaluation, labels, found, settings))
    return evaluation


def _report(evaluation: Evaluation, labels: LabelMap, found: References, settings: Settings) -> str:
    # matplotlib takes longer to load than many a folder takes to score.
    from segattn.reports.evaluation import evaluation_report, worst_cases, worst_snapshot

    colours = dict(zip(labels.names, label_colours(labels, settings.colours), strict=True))
    pairs = {case.name: (case, file) for case, file in found.pairs}
    snapshots = []
    for name in worst_cases(evaluation)[:_DRAWN]:
        case, file = pairs[name]
        with without_warnings():
            predicted, reference = read_pair(case, file, found, settings)
        scan, masks = _on_scan(case, [predicted, predicted.with_array(reference)], settings)
        snapshots.append(worst_snapshot(name, scan, masks, labels, colours, case.not_drawn))
    return evaluation_report(evaluation, settings.tolerance_mm, snapshots, found.patients, colours)


def _on_scan(case: Case, masks: list[Volume], settings: Settings) -> tuple[Volume, list[np.ndarray]]:
    """The scan to draw on, and the masks in its order. The scores need no scan, so a blank one stands in for none."""
    if case.images:
        try:
            with without_warnings():
                scan = read_scan(replace(case, images=case.images[:1]))
                return scan, [aligned_mask(mask, scan, settings.grid_mismatch) for mask in masks]
        except InputError as error:
            warn(f"The report shows this case without its scan. {error.problem.cause}", file=case.images[0])
    return masks[0].with_array(np.zeros(masks[0].grid.shape, np.uint8)), [mask.array[0] for mask in masks]
