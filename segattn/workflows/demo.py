"""`segattn demo`: generate phantoms, train on them, and score unseen ones."""

from pathlib import Path

from segattn.config.files import load_settings
from segattn.data.layouts import pair_masks
from segattn.data.phantoms import make_phantoms
from segattn.errors import AnyPath
from segattn.evaluation.summary import Evaluation
from segattn.inference.model import Model
from segattn.io import read_mask
from segattn.reports.run import ScoredCases
from segattn.runs.dataset import load_dataset
from segattn.runs.folder import RunFolder
from segattn.runs.job import Job
from segattn.runs.run import TrainingRun
from segattn.runs.validation import snapshot_against
from segattn.runtime.outputs import OutputFolder
from segattn.runtime.progress import Progress
from segattn.workflows.evaluate import evaluate

# Small patches, so that even a slow laptop converges in the time.
_CONFIG = {"time": "75s", "plan": {"widths": [8, 16, 32], "patch_voxels": [32, 32, 16], "batch_size": 2}}


def demo(out: AnyPath, *, overwrite: bool = False, progress: bool = True) -> Evaluation:
    """Make `out` a run folder, with the dataset in `phantoms/` and the unseen cases' masks in `predictions/`."""
    job = Job(overwrite=overwrite, progress=Progress(progress))
    folder = RunFolder(out)
    phantoms = Path(out) / "phantoms"
    predictions = Path(out) / "predictions"
    OutputFolder(out).claim("config.yaml", overwrite=overwrite)
    settings = folder.admit(load_settings(_CONFIG), job)
    job.progress.say(f"Generating phantoms in {phantoms}")
    make_phantoms(phantoms, overwrite=overwrite)

    def score_unseen(model: Model) -> ScoredCases:
        # An earlier demo's masks come from another model.
        OutputFolder(predictions).clear(".")
        snapshots = {}
        pairs = pair_masks(phantoms / "imagesTs", phantoms / "labelsTs")
        for name, scan, reference in job.progress.track(pairs, "Predicting"):
            prediction = model.predict(scan, attention=True)
            prediction.save(predictions, overwrite=overwrite)
            snapshots[name] = snapshot_against(prediction, read_mask(reference).array[0])
        scores = evaluate(predictions, phantoms / "labelsTs", config={"labels": model.plan.labels}, progress=progress)
        sections.append(ScoredCases("Unseen phantoms", scores, snapshots))
        return sections[0]

    sections: list[ScoredCases] = []
    TrainingRun(load_dataset(phantoms, settings), settings, folder, job).complete(score_unseen)
    return sections[0].evaluation
