"""`segattn demo`: generate phantoms, train on them, and score unseen ones."""

import os
import time
from pathlib import Path

from segattn.config_files import load_settings
from segattn.data.layouts import pair_masks
from segattn.data.phantoms import make_phantoms
from segattn.data.survey import survey_dataset
from segattn.evaluation.summary import Evaluation
from segattn.io import read_mask
from segattn.outputs import OutputFolder
from segattn.progress import Progress
from segattn.viz.report import ScoredCases
from segattn.workflows.evaluate import evaluate
from segattn.workflows.run_folder import RUN_FILES
from segattn.workflows.scoring import snapshot_against
from segattn.workflows.training_run import TrainingRun

# Small patches and a brisk rate, so that even a slow laptop converges in the time.
_CONFIG = {
    "time": "90s",
    "plan": {"widths": [8, 16, 32], "patch_voxels": [32, 32, 16], "batch_size": 2},
    "training": {"learning_rate": 0.01},
}


def demo(out: str | os.PathLike[str], *, overwrite: bool = False, progress: bool = True) -> Evaluation:
    """Make `out` a run folder, with the dataset in `phantoms/` and the unseen cases' masks in `predictions/`."""
    started, folder, notes = time.monotonic(), OutputFolder(out), Progress(progress)
    phantoms, predictions = Path(out) / "phantoms", Path(out) / "predictions"
    folder.claim(*RUN_FILES, overwrite=overwrite)
    notes.say(f"Generating phantoms in {phantoms}")
    make_phantoms(phantoms, overwrite=overwrite)
    survey = survey_dataset(phantoms, load_settings(_CONFIG))
    run = TrainingRun(survey, folder, notes, started)
    model = run.train(cache=None)
    validated = run.validate(model)

    snapshots = {}
    for name, scan, reference in notes.track(pair_masks(phantoms / "imagesTs", phantoms / "labelsTs"), "Predicting"):
        prediction = model.predict(scan, attention=True)
        prediction.save(predictions, overwrite=overwrite)
        snapshots[name] = snapshot_against(model, prediction, read_mask(reference).array[0])
    scores = evaluate(predictions, phantoms / "labelsTs", config={"labels": model.plan.labels}, progress=progress)
    run.report([ScoredCases("Unseen phantoms", scores, snapshots), *([validated] if validated else [])])
    return scores
