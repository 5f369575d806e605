"""Gates that `--init` adds to a model which has none."""

import json
import shutil

import numpy as np
import pytest
import torch

import segattn
from segattn import InputError
from segattn.data.cache import cached_case
from segattn.networks.sites import gate_sites
from tests.builders import blob_case, save, write_dataset
from tests.inference.nnunet_folders import write_folder
from tests.workflows.runs import ONE_STEP

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")

AFFINE = np.diag([-0.9, -1.3, 4, 1])
BUILT_IN = [name for name in segattn.list_gates() if name != "none"]


class Scrambling(segattn.Gate):
    """A user's gate that no choice of its weights makes the identity."""

    def modulate(self, x, context, expose):
        return 3 - x.flip(1) * expose("full", "full", x.sigmoid())


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    margin = [(3, 1), (0, 2), (1, 0)]
    cases = [[np.pad(array, margin) for array in blob_case(seed, (14, 12, 8), (1, 2))] for seed in range(4)]
    return write_dataset(tmp_path_factory.mktemp("data"), cases, AFFINE)


@pytest.fixture(scope="module")
def parent(tmp_path_factory, dataset):
    folder, labels = tmp_path_factory.mktemp("parent"), {"background": 0, "organ": 1, "lesion": 2}
    write_folder(folder / "nnunet", residual=True, dataset={"labels": labels})
    segattn.import_nnunet(folder / "nnunet", folder / "model", like=dataset / "images/case00.nii.gz")
    return folder / "model"


def starting_network(parent, dataset, gate, **settings):
    overrides = {"init": str(parent), "steps": 1, "gate": gate} | settings
    return segattn.SegmentationDataModule(dataset, overrides=overrides).build_network()


@pytest.mark.parametrize("gate", [*BUILT_IN, "scrambling", "attention+se", ["none", "cbam"]], ids=str)
def test_every_gate_starts_as_the_identity_and_can_leave_it(parent, dataset, gate):
    segattn.register_gate("scrambling", Scrambling)
    network = starting_network(parent, dataset, gate)
    x = torch.randn(2, 1, 10, 12, 6, generator=torch.Generator().manual_seed(0))
    logits = network(x)
    torch.testing.assert_close(logits, segattn.load_model(parent, device="cpu").network(x))
    logits.square().mean().backward()
    assert gate_sites(network) and all(site.signed_strength.grad.abs() > 0 for site in gate_sites(network))


def test_a_gate_is_never_applied_in_reverse_or_more_than_whole(parent, dataset):
    site = gate_sites(starting_network(parent, dataset, "se"))[0].requires_grad_(False)
    x = torch.randn(1, 4, 5, 5, 5, generator=torch.Generator().manual_seed(0))
    for stored, share in ((0.25, 0.25), (-0.25, 0.25), (7, 1)):
        site.signed_strength.fill_(stored)
        torch.testing.assert_close(site(x, None), (1 - share) * x + share * site.gate(x))


def test_a_run_that_learns_nothing_predicts_as_its_parent(parent, dataset, tmp_path, cli):
    still = ("--set", "training.learning_rate=1e-12", "--set", "training.postprocessing=none")
    options = ("--init", parent, "--gate", "attention", "--set", "network.gate_options.attention.heads=2", *still)
    outcome = cli("train", dataset, "--out", tmp_path / "run", "--steps", 1, *options)
    assert "with new gates; the first layer is as it was; the head is as it was" in outcome.err
    scan = dataset / "images/case01.nii.gz"
    before = segattn.load_model(parent).predict(scan, probabilities=True, precision="fp32")
    after = segattn.load_model(tmp_path / "run").predict(scan, probabilities=True, precision="fp32", attention=True)
    np.testing.assert_allclose(after.probabilities.array, before.probabilities.array, atol=1e-4)
    seen = segattn.read_volume(scan).array[0] != 0
    assert after.attention["skip0"].array.shape == (2, *seen.shape)
    assert np.array_equal(after.attention["skip0"].array[0] > 0, seen)


@pytest.mark.parametrize("declared", [None, {"background": 0, "organ": 1, "lesion": 2}], ids=["unnamed", "named"])
def test_the_head_is_kept_if_the_dataset_lists_the_same_labels_in_another_order(dataset, tmp_path, declared):
    data, scan = tmp_path / "data", dataset / "images/case00.nii.gz"
    for part in ("images", "labels"):
        shutil.copytree(dataset / part, data / f"{part}Tr")
    (data / "dataset.json").write_text(json.dumps({"labels": declared}))
    folder = write_folder(tmp_path / "nnunet", dataset={"labels": {"background": 0, "lesion": 2, "organ": 1}})
    parent = segattn.import_nnunet(folder, tmp_path / "parent", like=scan)
    still = {"training.learning_rate": 1e-12, "training.postprocessing": "none"}
    options = {"init": tmp_path / "parent", "gate": "se", "steps": 2, "overrides": still}
    assert not segattn.train(data, tmp_path / "run", stop_after=ONE_STEP, **options).finished
    tuned = segattn.load_model(segattn.train(data, tmp_path / "run", resume=True, **options))
    assert tuned.plan.label_map.value_names == ({1: "organ", 2: "lesion"} if declared else {1: "1", 2: "2"})
    before, after = (model.predict(scan, precision="fp32").labels.array for model in (parent, tuned))
    assert set(np.unique(before)) == {0, 1, 2} and np.mean(before == after) > 0.999


def test_training_opens_the_gates_and_resumes(parent, dataset, tmp_path):
    options = {"init": parent, "gate": "se", "steps": 4, "device": "cpu"}
    assert not segattn.train(dataset, tmp_path, stop_after=ONE_STEP, **options).finished
    network = segattn.load_model(segattn.train(dataset, tmp_path, resume=True, **options)).network
    assert all(0 < site.strength <= 1 for site in gate_sites(network))
    with pytest.raises(InputError, match="inherits the architecture"):
        starting_network(tmp_path, dataset, "cbam")


def test_gates_can_start_at_full_strength_and_none_are_added_unasked(parent, dataset):
    network = starting_network(parent, dataset, "se", **{"network.gate_start": "full"})
    assert not any(hasattr(site, "strength") for site in gate_sites(network))
    data = segattn.SegmentationDataModule(dataset, overrides={"init": str(parent), "steps": 1})
    assert not gate_sites(data.build_network())


def test_a_mask_is_cropped_with_its_scan(parent, tmp_path):
    image, mask = (np.pad(array, [(9, 0), (0, 7), (3, 0)]) for array in blob_case(0, (14, 12, 8), (1,)))
    scan = segattn.read_volume(save(tmp_path / "scan.nii.gz", image, AFFINE))
    entry = cached_case(tmp_path, "", segattn.load_model(parent).plan, lambda: (scan, mask))
    bright = entry.load("image")[0] > entry.load("image").max() / 2
    assert bright.any() and np.mean(bright == entry.load("codes")) > 0.98
