"""The finished folds of a run as one: their ensemble, their out-of-fold scores, their curves and a report."""

import csv
from collections import Counter
from pathlib import Path

from segattn.config import Plan
from segattn.evaluation.summary import Evaluation, summarize, write_scores
from segattn.inference.label_styles import LabelStyles
from segattn.inference.model_folder import read_model, write_model
from segattn.planning.table import plan_rows
from segattn.reports.run import ScoredCases, run_report
from segattn.runs.description import RunDescription
from segattn.runs.device_planning import model_spec
from segattn.runs.folder import REPORT, RESULT, RunFolder, read_record
from segattn.runs.window_trial import common_windows
from segattn.runtime.limits import MAX_MANIFEST_BYTES, read_text
from segattn.runtime.outputs import OutputFolder, csv_text
from segattn.training.checkpoints import Row
from segattn.training.monitor import CURVES
from segattn.training.outlook import outlook


def read_validation(root: Path, plan: Plan) -> Evaluation | None:
    file = root / "validation" / "scores.json"
    return summarize(read_record(file, "cases")["cases"], plan.label_map.names) if file.exists() else None


def write_ensemble(folder: RunFolder, run: RunDescription) -> None:
    """Write the run's own results anew, from whichever folds are finished by now."""
    with folder.lock():
        out = OutputFolder(folder.root)
        roots = {fold: folder.fold_root(fold) for fold in range(len(run.split.folds))}
        finished = {fold: root for fold, root in roots.items() if (root / RESULT).exists()}
        _write_model(out, run, finished)

        curves = {fold: _read_curves(root) for fold, root in finished.items()}
        table = ([fold, *(row[name] for name in CURVES)] for fold, rows in curves.items() for row in rows)
        out.write_text("metrics.csv", csv_text(("fold", *CURVES), table))

        facts = {f"Fold {fold}": "not finished" for fold in roots}
        cases: dict = {}
        for fold, root in finished.items():
            scores = read_validation(root, run.plan)
            facts[f"Fold {fold}"] = _dice_text(scores, len(run.split.folds[fold].validation))
            cases.update(scores.cases if scores else {})
        out_of_fold = summarize(dict(sorted(cases.items())), run.plan.label_map.names)
        if cases:
            write_scores(out_of_fold, out, "validation/")
        first = min(finished)
        html = run_report(
            title=out.root.resolve().name,
            facts=facts | {"Curves": f"of fold {first}", "Pictures": "in each fold's own report, under folds/"},
            plan=plan_rows(run.resolved, run.plan),
            curves=curves[first],
            sections=[ScoredCases("Out of fold", out_of_fold, {})] if cases else [],
            outlook=outlook(curves[first]),
            colours=LabelStyles(run.resolved.colours).label_colours(run.plan.label_map),
        )
        out.write_text(REPORT, html)


def _write_model(out: OutputFolder, run: RunDescription, finished: dict[int, Path]) -> None:
    """The ensemble keeps only a label's largest part where most of its folds do, and its windows follow them too."""
    models = {fold: read_model(root) for fold, root in finished.items()}
    votes = Counter(name for spec, _ in models.values() for name in spec.largest_part)
    pruned = [name for name, count in votes.items() if 2 * count > len(models)]
    spec = model_spec(run.resolved, run.plan, run.dataset.fingerprint)
    windows = common_windows([own.windows for own, _ in models.values()])
    ranges = {
        f"fold{fold}.{name}": span for fold, (own, _) in models.items() for name, span in own.input_ranges.items()
    }
    fields = {"folds": len(run.split.folds), "largest_part": pruned, "windows": windows, "input_ranges": ranges}
    spec = spec.model_copy(update=fields)
    write_model(out, "model/", spec, {fold: networks[0] for fold, (_, networks) in models.items()})


def _dice_text(evaluation: Evaluation | None, cases: int) -> str:
    if not evaluation or evaluation.mean["dice"] is None:
        return "no score"
    return f"Dice {evaluation.mean['dice']:.3f}, on {len(evaluation.cases)} of its {cases} validation cases"


def _read_curves(root: Path) -> list[Row]:
    rows = csv.DictReader(read_text(root / "metrics.csv", MAX_MANIFEST_BYTES).splitlines())
    return [
        {name: float(row[name]) if row[name] else None for name in CURVES} | {"step": int(row["step"])} for row in rows
    ]
