import dataclasses
import pickle

import pytest
import torch

import segattn
from segattn import InputError
from segattn.config.files import load_settings
from segattn.runs import dataset as dataset_module
from segattn.runs import device_planning
from segattn.runs.description import prepare
from tests.builders import blob_dataset
from tests.workflows.runs import ONE_STEP, TINY, record, train

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return blob_dataset(tmp_path_factory.mktemp("data"))


@pytest.fixture
def decisions(monkeypatch):
    """The name of each step that decides something, as often as it is taken."""
    taken = []

    def note(module, name):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *arguments: taken.append(name) or real(*arguments))

    note(dataset_module, "split_cases")
    note(device_planning, "make_plan")
    return taken


def test_the_request_stays_as_it_was_asked(dataset):
    request = load_settings(None, {"plan.batch_size": 3}, steps=5, fold=1, device="cpu")
    asked = request.model_copy(deep=True)
    run = prepare(dataset, request)
    assert run.request == asked and run.request.given() == asked.given()
    assert (run.request.dim, run.request.folds, run.request.training.learning_rate) == (None, None, None)
    assert (run.resolved.dim, run.resolved.folds, run.resolved.training.learning_rate) == (3, 5, 0.02)
    assert (run.plan.batch_size, run.folds, len(run.split.folds)) == (3, [1], 5)


def test_a_description_is_frozen_and_survives_pickling(dataset):
    run = prepare(dataset, load_settings(steps=5, device="cpu"))
    with pytest.raises(dataclasses.FrozenInstanceError):
        run.plan = None
    copy = pickle.loads(pickle.dumps(run))
    assert (copy.request, copy.resolved, copy.plan, copy.split) == (run.request, run.resolved, run.plan, run.split)
    assert copy.request.given() == run.request.given()
    case = copy.dataset.cases[0]
    assert (copy.dataset.read(case)[1] == run.dataset.read(case)[1]).all()


def test_preparing_leaves_the_callers_random_state_alone(dataset):
    before = torch.get_rng_state()
    prepare(dataset, load_settings(steps=5, device="cpu"))
    assert torch.equal(before, torch.get_rng_state())


def test_a_run_is_split_and_planned_once_and_a_resume_decides_nothing(dataset, tmp_path, decisions):
    train(dataset, tmp_path, steps=2, stop_after=ONE_STEP)
    assert train(dataset, tmp_path, steps=2, resume=True).finished
    assert decisions == ["split_cases", "make_plan"]


def test_a_study_is_split_once_and_plans_each_arm_once(dataset, tmp_path, decisions):
    segattn.compare(dataset, tmp_path, gates=["se"], seeds=2, steps=1, overrides=TINY, device="cpu")
    assert decisions == ["split_cases", "make_plan", "make_plan"]


def test_plan_train_and_the_data_module_agree(dataset, tmp_path):
    plan = segattn.plan(dataset, steps=2, dim=2, device="cpu")
    segattn.train(dataset, tmp_path, steps=2, dim=2, device="cpu")
    assert plan.model_dump(mode="json") == record(tmp_path, "plan.json")
    assert plan == segattn.SegmentationDataModule(dataset, config={"steps": 2, "dim": 2, "device": "cpu"}).plan


@pytest.mark.parametrize("options", [{"folds": 7}, {"overrides": {"network.gate_options.attention.heads": -1}}])
def test_plan_refuses_what_train_refuses_and_neither_leaves_a_file(dataset, tmp_path, options):
    with pytest.raises(InputError) as planned:
        segattn.plan(dataset, steps=2, **options)
    with pytest.raises(InputError) as trained:
        segattn.train(dataset, tmp_path / "run", steps=2, **options)
    assert str(planned.value) == str(trained.value) and not list(tmp_path.iterdir())
