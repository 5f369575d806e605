import pytest

from segattn import InputError, InputWarning
from segattn.config import Settings
from segattn.data.cases import Case
from segattn.data.splits import Candidate, validation_cases


def candidate(index, *, digest=None, classes="a", **fields):
    return Candidate(Case(str(index), (), **fields), digest or f"digest{index}", frozenset(classes))


def split(candidates, **settings):
    return {int(name) for name in validation_cases(candidates, Settings(**settings))}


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
