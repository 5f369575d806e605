import json

import pytest

from segattn import InputError, InputWarning
from segattn.config import Settings
from segattn.data.cases import Case
from segattn.data.split_record import SplitRecord
from segattn.data.splits import Candidate, split_cases


def candidate(index, *, digest=None, classes="a", **fields):
    return Candidate(Case(str(index), (), **fields), digest or f"digest{index}", frozenset(classes))


def split(candidates, **settings):
    return {int(name) for name in split_cases(candidates, Settings(**settings))[0].validation}


def test_the_split_follows_its_own_seed():
    cases = [candidate(index) for index in range(40)]
    assert len(split(cases)) == 6
    assert split(cases) == split(cases, seed=5) != split(cases, split_seed=1)
    assert split(cases, fold="all") == set()


@pytest.mark.parametrize("seed", range(10))
def test_patients_and_copies_stay_together(seed):
    # Patients have two scans each, and a copy ties each pair of patients into a block of four.
    cases = [candidate(n, group=f"p{n // 2}", digest=f"copy{n // 4}" if n % 4 in (1, 2) else None) for n in range(40)]
    chosen = split(cases, split_seed=seed)
    assert len(chosen) == 8
    assert chosen == {n for n in range(40) if n // 4 in {member // 4 for member in chosen}}


@pytest.mark.parametrize("seed", range(10))
def test_a_class_in_one_case_is_trained_and_one_in_two_is_on_both_sides(seed):
    cases = [candidate(n, classes={3: "ab", 8: "ac", 9: "ac"}.get(n, "a")) for n in range(30)]
    with pytest.warns(InputWarning, match="never validated: b"):
        chosen = split(cases, split_seed=seed)
    assert 3 not in chosen
    assert len(chosen & {8, 9}) == 1


def test_the_users_split_is_kept():
    marked = [candidate(n, split="validation" if n in (1, 4, 5) else None) for n in range(40)]
    assert split(marked) == {1, 4, 5}
    assert split([candidate(n, split="train" if n > 2 else None) for n in range(40)]) == {0, 1, 2}
    with pytest.raises(InputError, match="Every case"):
        split([candidate(0, split="validation")])


@pytest.mark.parametrize(("count", "kept", "message"), [(1, 0, "not scored"), (2, 1, "weak")])
def test_one_or_two_cases_say_what_validation_is_worth(count, kept, message):
    with pytest.warns(InputWarning, match=message):
        assert len(split([candidate(n) for n in range(count)])) == kept


def test_a_class_that_the_user_kept_out_of_training_is_named():
    cases = [candidate(n, classes="ab" if n < 3 else "a", split="validation" if n < 3 else None) for n in range(9)]
    with pytest.warns(InputWarning, match="never trained: b"):
        split(cases)


@pytest.mark.parametrize("seed", range(10))
def test_folds_validate_each_patient_once_and_spread_a_rare_class(seed):
    cases = [candidate(n, group=f"p{n // 2}", classes="ab" if n % 10 == 3 else "a") for n in range(30)]
    folds = split_cases(cases, Settings(folds=3, split_seed=seed))
    assert sorted(int(name) for fold in folds for name in fold.validation) == list(range(30))
    for fold in folds:
        training, validation = ({int(name) // 2 for name in side} for side in (fold.training, fold.validation))
        assert (len(training), len(validation), training & validation) == (10, 5, set())
        assert sum(int(name) % 10 == 3 for name in fold.validation) == 1


@pytest.mark.parametrize("settings", [{}, {"folds": 3}])
def test_patients_that_the_starting_weights_have_seen_are_never_validated(settings):
    cases = [candidate(n, group=f"p{n // 2}") for n in range(20)]
    with pytest.warns(InputWarning, match="has seen 14 of the cases"):
        folds = split_cases(cases, Settings(**settings), {f"digest{n}" for n in range(0, 14, 2)})
    assert all(fold.validation and min(map(int, fold.validation)) >= 14 for fold in folds)


def from_file(tmp_path, text, **settings):
    (tmp_path / "splits_final.json").write_text(text, encoding="utf-8")
    cases = [candidate(n, group="twins" if n in (4, 5) else None) for n in range(6)]
    return split_cases(cases, Settings(splits=str(tmp_path / "splits_final.json"), **settings))


def test_the_splits_of_nnunet_are_taken_as_they_are(tmp_path):
    entries = [{"train": list("0123"), "val": list("45")}, {"train": list("2345"), "val": list("01")}]
    folds = from_file(tmp_path, "\ufeff" + json.dumps(entries))
    assert [{"train": fold.training, "val": fold.validation} for fold in folds] == entries
    with pytest.raises(InputError, match="has 2 folds, and --folds is 3"):
        from_file(tmp_path, json.dumps(entries), folds=3)
    with pytest.raises(InputError, match="no fold 2"):
        from_file(tmp_path, json.dumps(entries), fold=2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"train": ["0", "1", "2", "3", "4"], "val": ["5"]}]', "of the same patient"),
        ('[{"train": ["0", "1", "2", "3", "4", "5"], "val": ["0"]}]', "of the same patient"),
        ('[{"train": ["0"], "val": ["liver_7"]}]', "liver_7"),
        ('[{"train": [], "val": ["0"]}]', "not a list"),
        ('{"train": ["0"], "val": ["1"]}', "not a list"),
        ("[{", "not a list"),
    ],
)
def test_splits_that_leak_or_do_not_fit_are_refused(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        from_file(tmp_path, text)


@pytest.mark.parametrize("text", ["{", "[]", '{"training": []}', "[" * 100_000], ids=["cut", "list", "keys", "nested"])
def test_a_damaged_record_of_a_split_is_refused(tmp_path, text):
    (tmp_path / "split.json").write_text(text)
    with pytest.raises(InputError, match="record of its split is damaged"):
        SplitRecord.read(tmp_path)
