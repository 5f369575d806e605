"""On the stand-in, the host never waits for a training step, and a loss that is not finite is caught all the same."""

from itertools import count

import pytest
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint

import segattn
from segattn import TrainingError
from segattn.training import module as training_module
from segattn.training.checkpoints import Checkpoints
from segattn.training.monitor import Monitor
from tests.builders import blob_dataset
from tests.workflows.runs import TINY, curves, weights
from tests.workflows.test_partial_labels import LABELS, manifest

pytestmark = pytest.mark.filterwarnings(
    "ignore:::pytorch_lightning", "ignore:::lightning_fabric", "ignore::segattn.InputWarning"
)
# A row of the curves is due every 1,000 steps.
LONG = 100_000


class Enough(Exception):
    pass


def syncs_by_step(stand_in, monkeypatch, dataset, out, overrides, steps=4):
    """The syncs from the start of each step of a long run to the start of the next, the loading of data included."""
    seen, original = [], Monitor.on_train_batch_start

    def note(*arguments):
        seen.append(stand_in.syncs.copy())
        stand_in.syncs.clear()
        if len(seen) > steps:
            raise Enough
        original(*arguments)

    monkeypatch.setattr(Monitor, "on_train_batch_start", note)
    with pytest.raises(Enough):
        segattn.train(dataset, out, steps=LONG, overrides=TINY | overrides, device="cuda")
    return seen[1:]


MUON = {"training.optimizer": "muon", "training.missed_label_weight": 1}
SGD = {"training.optimizer": "sgd", "network.norm": "instance", "network.encoder": "residual"}


@pytest.mark.parametrize(
    ("not_drawn", "overrides"),
    [
        ("", LABELS | MUON),
        ("", LABELS | SGD),
        ("b", LABELS | MUON),
        ("b", {"labels": {"both": [1, 2], "b": 2}} | MUON),
        ("", {"labels": {"a": 1, "ignore": 2}} | MUON),
    ],
    ids=["muon", "sgd", "partly labelled", "partly labelled regions", "ignored voxels"],
)
def test_after_the_first_step_the_host_does_not_wait(stand_in, monkeypatch, tmp_path, not_drawn, overrides):
    dataset = manifest(tmp_path, ["", not_drawn, ""], validation=1)
    first, *others = syncs_by_step(stand_in, monkeypatch, dataset, tmp_path / "run", overrides)
    assert "tolist" in first
    assert others == [[], [], []]


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("gate", segattn.list_gates())
def test_no_gate_makes_the_host_wait_or_copies_to_the_device(stand_in, gate, dim):
    network = segattn.UNet(dim, 1, 2, widths=(16, 32), gate=gate).cuda()
    stand_in.syncs.clear()
    stand_in.transfers.clear()
    with torch.autocast("cuda", torch.bfloat16):
        logits = network(torch.randn(2, 1, *[8] * dim, device="cuda"))
    logits.sum().backward()
    assert not stand_in.syncs
    assert not stand_in.transfers


def spoil_loss(monkeypatch, step):
    """The loss of this step, counted from 1, is NaN, and so are its gradients."""
    steps, original = count(1), training_module.supervised_loss

    def spoiled(*arguments):
        return original(*arguments) * (torch.nan if next(steps) == step else 1)

    monkeypatch.setattr(training_module, "supervised_loss", spoiled)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_a_run_whose_loss_is_not_finite_keeps_its_last_good_checkpoint(stand_in, monkeypatch, tmp_path, device):
    spoil_loss(monkeypatch, 3)
    overrides = TINY | MUON | {"training.checkpoint_every": "0.001s"}
    with pytest.raises(TrainingError, match="The loss is nan"):
        segattn.train(
            blob_dataset(tmp_path / "data", 3), tmp_path / "run", steps=LONG, overrides=overrides, device=device
        )
    checkpoint = Checkpoints(tmp_path / "run/checkpoints").load()
    assert checkpoint.step == 2
    assert all(value.isfinite().all() for value in checkpoint.states["network"].values())
    assert weights(tmp_path / "run") is None


def test_no_row_of_the_curves_is_written_for_a_loss_that_is_not_finite(stand_in, monkeypatch, tmp_path):
    spoil_loss(monkeypatch, 3)
    with pytest.raises(TrainingError, match="The loss is nan"):
        segattn.train(blob_dataset(tmp_path / "data", 3), tmp_path / "run", steps=200, overrides=TINY, device="cuda")
    assert curves(tmp_path / "run", "step") == ["2"]


@pytest.mark.parametrize(("steps", "saving_every", "noticed_at"), [(60, 0, 50), (4, 0, 4), (60, 3, 3)])
def test_under_a_users_trainer_it_is_caught_in_time_at_the_end_and_before_saving(
    stand_in, monkeypatch, tmp_path, steps, saving_every, noticed_at
):
    spoil_loss(monkeypatch, 2)
    saving = ModelCheckpoint(tmp_path, every_n_train_steps=saving_every) if saving_every else Callback()
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    trainer = Trainer(
        accelerator="cuda", max_steps=steps, callbacks=[saving], enable_checkpointing=bool(saving_every), **quiet
    )
    batch = {"image": torch.randn(2, 1, 4, 4), "label": torch.ones(2, 1, 4, 4)}
    with pytest.raises(TrainingError, match="The loss is nan"):
        trainer.fit(segattn.SegmentationModule(torch.nn.Conv2d(1, 2, 1)), iter([batch] * steps))
    assert trainer.global_step == noticed_at
    assert not list(tmp_path.iterdir())
