import shutil

import numpy as np
import pytest
import torch
from scipy import ndimage

import segattn
from segattn import InputError, InputWarning
from segattn.data.phantoms import make_phantom
from tests.builders import blob_case, blob_dataset, save, write_dataset
from tests.workflows.runs import ONE_STEP, record, train, weights

pytestmark = pytest.mark.filterwarnings("ignore::segattn.InputWarning")


def named(folder, channels, values=(1,), seeds=range(4)):
    """A manifest whose channels have these names."""
    rows = [",".join([*channels, "label"])]
    for seed in seeds:
        image, mask = blob_case(seed, values=values)
        files = [save(folder / name / f"{seed}.nii.gz", image + shift) for shift, name in enumerate(channels)]
        rows.append(",".join(map(str, [*files, save(folder / "masks" / f"{seed}.nii.gz", mask)])))
    (folder / "cases.csv").write_text("\n".join(rows))
    return folder / "cases.csv"


@pytest.fixture(scope="module")
def parent(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parent")
    overrides = {"network.norm": "group", "plan.spacing_mm": [1.5, 1, 1]}
    return train(named(folder, ["t1", "t2"]), folder / "run", gate="se", overrides=overrides)


def started_from(parent, dataset):
    data = segattn.SegmentationDataModule(dataset, overrides={"init": str(parent.path), "steps": 1})
    return data.build_network()


def test_the_architecture_and_the_spacing_are_inherited_and_the_run_says_what_it_reused(parent, tmp_path, cli):
    dataset = named(tmp_path, ["flair"], values=(3, 4))
    outcome = cli("train", dataset, "--out", tmp_path / "run", "--init", parent.path, "--steps", 1)
    assert "the first layer is adapted, with 0 of 1 channels known; the head is new" in outcome.err
    model = segattn.load_model(tmp_path / "run")
    assert (model.plan.spacing_mm, model.plan.widths, model.network.variant.norm) == ([1.5, 1, 1], [4, 8], "group")
    assert set(model.predict(tmp_path / "flair/0.nii.gz", attention=True).channel_weights) == {"skip0"}
    with pytest.raises(InputError, match="inherits the architecture"):
        segattn.train(dataset, tmp_path / "other", init=parent, gate="cbam")


def test_channels_keep_their_filters_by_name_and_a_new_one_starts_silent(parent, tmp_path):
    old, new = segattn.load_model(parent).network, started_from(parent, named(tmp_path, ["flair", "T2", "t1"]))
    x = torch.randn(1, 3, 16, 16, 8, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(new.eval()(x), old(x[:, [2, 1]]))


def test_other_labels_of_the_same_number_get_a_new_head_and_nothing_else(parent, tmp_path):
    old = segattn.load_model(parent).network.state_dict()
    new = started_from(parent, named(tmp_path, ["t1", "t2"], values=(7,))).state_dict()
    assert {name.split(".")[0] for name in old if not torch.equal(old[name], new[name])} == {"heads"}


def test_more_time_on_the_same_masks_keeps_the_labels_and_the_head(tmp_path):
    dataset = blob_dataset(tmp_path / "data", values=(1, 2, 3))
    first = train(dataset, tmp_path / "first", steps=1, overrides={"labels": {"organ": [1, 2], "lesion": 3}})
    old, new = segattn.load_model(first).network.state_dict(), started_from(first, dataset).state_dict()
    assert all(torch.equal(old[name], new[name]) for name in old)
    assert not train(dataset, tmp_path / "second", init=first, stop_after=ONE_STEP).finished
    assert list(train(dataset, tmp_path / "second", init=first, resume=True).validation.labels) == ["organ", "lesion"]
    lesion_alone = {"labels": {"lesion": 3, "background": [0, 1, 2]}}
    own = train(dataset, tmp_path / "third", steps=1, init=first, overrides=lesion_alone)
    assert list(own.validation.labels) == ["lesion"]


@pytest.mark.parametrize(("value", "names"), [(2, ["organ", "lesion"]), (3, ["1", "2", "3"])])
def test_further_cases_keep_the_labels_unless_they_bring_a_new_value(tmp_path, value, names):
    dataset = blob_dataset(tmp_path / "data", values=(1, 2))
    first = train(dataset, tmp_path / "first", steps=1, overrides={"labels": {"organ": 1, "lesion": 2}})
    for kind, array in zip(("images", "labels"), blob_case(50, values=(1, value)), strict=True):
        save(dataset / kind / "further.nii.gz", array)
    assert segattn.plan(dataset, steps=1, overrides={"init": str(first.path)}).label_map.names == names


def test_labels_that_the_dataset_declares_are_not_replaced_by_the_models(tmp_path):
    dataset = blob_dataset(tmp_path / "data", values=(1, 2))
    first = train(dataset, tmp_path / "first", steps=1, overrides={"labels": {"left": 1, "right": 2}})
    for kind in ("images", "labels"):
        (dataset / kind).rename(dataset / f"{kind}Tr")
    (dataset / "dataset.json").write_text('{"labels": {"0": "background", "1": "organ", "2": "lesion"}}')
    assert segattn.plan(dataset, steps=1, overrides={"init": str(first.path)}).label_map.names == ["organ", "lesion"]


def test_a_normalisation_that_the_new_scans_would_not_get_is_mentioned(tmp_path):
    dataset = blob_dataset(tmp_path / "data")
    first = train(dataset, tmp_path / "first", steps=1, overrides={"plan.normalization": "ct"})
    with pytest.warns(InputWarning, match=r"would get the normalisation \['zscore'\], but keep \['ct'\]"):
        segattn.plan(dataset, steps=1, overrides={"init": str(first.path)})


def test_a_budget_that_deserves_a_larger_network_says_so(parent, cli):
    outcome = cli("plan", parent.path.parent / "cases.csv", "--set", f"init={parent.path}", "--steps", 1000)
    assert "This budget affords widths of [16, " in outcome.err


def test_cases_that_any_ancestor_was_trained_on_are_recognised_under_other_names(tmp_path):
    first = train(blob_dataset(tmp_path / "a", 5), tmp_path / "first", steps=1, fold="all")
    hashes = record(first.path, "split.json")["content_hashes"].values()
    shared = b"".join(file.read_bytes() for file in (first.path / "model").iterdir())
    assert not any(digest.encode() in shared for digest in hashes)
    others = write_dataset(tmp_path / "b", map(blob_case, (20, 21)))
    second = train(others, tmp_path / "second", steps=1, fold="all", init=first)
    mixed = write_dataset(tmp_path / "c", map(blob_case, (4, 3, 30, 2, 1, 0, 20, 21)))
    with pytest.warns(InputWarning, match="has seen 7 of the cases"):
        third = train(mixed, tmp_path / "third", steps=1, init=second.path / "model")
    assert list(third.validation.cases) == ["case02"]


def test_a_run_never_replaces_the_model_that_it_starts_from(parent):
    for init in (parent.path, parent.path / "model"):
        with pytest.raises(InputError, match="lies in this run's folder"):
            segattn.train(parent.path.parent / "cases.csv", parent.path, init=init, overwrite=True)


def test_later_folds_start_from_the_same_weights_whatever_becomes_of_the_model(parent, tmp_path, monkeypatch):
    dataset, options = named(tmp_path, ["t1", "t2"], seeds=range(9, 13)), {"folds": 2, "steps": 2}
    shutil.copytree(parent.path, tmp_path / "parent")
    monkeypatch.chdir(tmp_path)
    whole = train(dataset, tmp_path / "whole", init="parent", **options)
    train(dataset, tmp_path / "run", init="parent", fold=0, **options)
    shutil.rmtree(tmp_path / "parent")
    monkeypatch.chdir(tmp_path / "whole")
    assert weights(train(dataset, tmp_path / "run", init=tmp_path / "parent", resume=True, **options).path) == weights(
        whole.path
    )


def core_and_rim(seed):
    scan, mask = make_phantom(seed)
    lesions = mask.array[0] > 0
    return scan.array[0], (5 * lesions + ndimage.binary_erosion(lesions)).astype(np.uint8)


@pytest.mark.slow
def test_fine_tuning_to_new_labels_beats_training_from_scratch(tmp_path):
    size = {"plan.widths": [8, 16, 32], "plan.patch_voxels": [32, 32, 16], "validation_fraction": 0.4}
    phantoms = segattn.make_phantoms(tmp_path / "phantoms", training=12, test=0)
    first = train(phantoms, tmp_path / "first", steps=150, fold="all", overrides=size)
    dataset = write_dataset(tmp_path / "data", map(core_and_rim, range(50, 60)), make_phantom(0)[0].affine)
    tuned, fresh = (
        train(dataset, tmp_path / name, steps=30, init=init, overrides=size).validation.mean["dice"]
        for name, init in (("tuned", first), ("fresh", None))
    )
    assert tuned > fresh + 0.1


def test_a_data_module_draws_no_more_random_numbers_than_opening_the_model_does(parent, tmp_path):
    dataset = named(tmp_path, ["t1", "t2"])
    torch.manual_seed(0)
    segattn.load_model(parent, device="cpu")
    expected = torch.get_rng_state()
    torch.manual_seed(0)
    segattn.SegmentationDataModule(dataset, overrides={"init": str(parent.path), "steps": 1})
    assert torch.equal(torch.get_rng_state(), expected)
