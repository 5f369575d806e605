"""The finished folds of a run as one: their ensemble, their out-of-fold scores, their curves and a report."""

import csv
from collections import Counter
from pathlib import Path

from segattn.evaluation.summary import Evaluation, summarize, write_scores
from segattn.inference.model_folder import ModelSpec, read_model, write_model
from segattn.planning.table import plan_rows
from segattn.reports.run import ScoredCases, run_report
from segattn.runs.fold import Prepared
from segattn.runs.folder import REPORT, RESULT, RunFolder, read_record
from segattn.runtime.limits import MAX_MANIFEST_BYTES, read_text
from segattn.runtime.outputs import OutputFolder, csv_text
from segattn.training.checkpoints import Row
from segattn.training.monitor import CURVES


def read_validation(root: Path, spec: ModelSpec) -> Evaluation | None:
    file = root / "validation" / "scores.json"
    return summarize(read_record(file, "cases")["cases"], spec.plan.label_map.names) if file.exists() else None


def assemble(folder: RunFolder, prepared: Prepared) -> None:
    """Write the run's own results anew, from whichever folds are finished by now."""
    count = len(prepared.split.folds)
    with folder.planning():
        out = OutputFolder(folder.root)
        roots = {fold: folder.fold_root(fold) for fold in range(count) if (folder.fold_root(fold) / RESULT).exists()}
        models = {fold: read_model(root) for fold, root in roots.items()}
        votes = Counter(name for spec, _ in models.values() for name in spec.largest_part)
        pruned = [name for name, ayes in votes.items() if 2 * ayes > len(models)]
        spec = prepared.spec.model_copy(update={"folds": count, "largest_part": pruned})
        write_model(out, "model/", spec, {fold: networks[0] for fold, (_, networks) in models.items()})

        curves = {fold: _read_curves(root) for fold, root in roots.items()}
        table = ([fold, *(row[name] for name in CURVES)] for fold, rows in curves.items() for row in rows)
        out.write_text("metrics.csv", csv_text(("fold", *CURVES), table))

        scores = {fold: found for fold, root in roots.items() if (found := read_validation(root, spec))}
        cases = {name: case for evaluation in scores.values() for name, case in evaluation.cases.items()}
        sections = [ScoredCases("Out of fold", summarize(dict(sorted(cases.items())), spec.plan.label_map.names), {})]
        if cases:
            write_scores(sections[0].evaluation, out, "validation/")
        facts = {
            f"Fold {fold}": _dice(scores.get(fold), len(sides.validation)) if fold in roots else "not finished"
            for fold, sides in enumerate(prepared.split.folds)
        }
        html = run_report(
            title=out.root.resolve().name,
            facts=facts | {"Curves": f"of fold {min(roots)}", "Pictures": "in each fold's own report, under folds/"},
            plan=plan_rows(prepared.settings, spec.plan),
            curves=curves[min(roots)],
            sections=sections if cases else [],
        )
        out.write_text(REPORT, html)


def _dice(evaluation: Evaluation | None, cases: int) -> str:
    if not evaluation or evaluation.mean["dice"] is None:
        return "no score"
    return f"Dice {evaluation.mean['dice']:.3f}, on {len(evaluation.cases)} of its {cases} validation cases"


def _read_curves(root: Path) -> list[Row]:
    rows = csv.DictReader(read_text(root / "metrics.csv", MAX_MANIFEST_BYTES).splitlines())
    return [
        {name: float(row[name]) if row[name] else None for name in CURVES} | {"step": int(row["step"])} for row in rows
    ]
