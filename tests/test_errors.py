import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context

import pytest

from segattn import InputError, InputWarning
from segattn.errors import gathered_warnings, printable, warn


def test_a_refusal_keeps_its_parts_between_processes():
    copy = pickle.loads(pickle.dumps(InputError("It is empty.", "Fill it.", "a.csv")))
    assert str(copy) == "a.csv: It is empty. Fill it."
    assert (copy.problem.file, copy.problem.cause, copy.problem.remedy) == ("a.csv", "It is empty.", "Fill it.")


def test_one_cause_in_many_files_and_threads_is_one_warning_that_holds_them_all():
    files = [f"data/p{number}/ct.nii" for number in range(70)]
    with pytest.warns(InputWarning) as caught, gathered_warnings(), ThreadPoolExecutor(1) as pool:
        for count, file in enumerate(files):
            pool.submit(copy_context().run, warn, f"{count} voxels of 'p{count}' are NaN.", "Look.", file).result()
        warn("The header is odd.", "Look.", files[0])
    many, one = (each.message for each in caught)
    assert "There are 70 like this, in p0/ct.nii, p1/ct.nii, p2/ct.nii, p3/ct.nii, p4/ct.nii and 65 more." in str(many)
    assert [problem.file for problem in pickle.loads(pickle.dumps(many)).problems] == files
    assert one.args == ("data/p0/ct.nii: The header is odd. Look.",)
    assert one.problem.cause == "The header is odd."
    assert caught[0].filename == __file__


def test_gathered_warnings_outlive_an_exception_and_pass_whole_to_an_outer_block():
    with (
        pytest.warns(InputWarning, match="3 like this") as caught,
        pytest.raises(InputError),
        gathered_warnings() as problems,
        gathered_warnings(),
    ):
        for name in "abc":
            warn("It is odd.", file=name)
        raise InputError("It is broken.")
    assert (len(caught), len(problems)) == (1, 3)


@pytest.mark.parametrize(
    ("count", "severity", "merge", "messages"),
    [(10, "error", True, 10), (11, "error", True, 1), (11, "note", False, 11)],
)
def test_a_few_refusals_are_told_one_by_one(count, severity, merge, messages):
    with warnings.catch_warnings(record=True, action="always") as caught, gathered_warnings(merge=merge):
        for number in range(count):
            warn("It is empty.", file=f"{number}.nii", severity=severity)
    assert len(caught) == messages


def test_control_characters_are_replaced_and_our_own_lines_stay():
    assert printable("größe\x1b[2J\r\x9b\u202e\udcff\n") == "größe?[2J?????"
    error = InputError("Two errors.\n  The label a\nb is odd.", file="x\n  y")
    assert str(error).splitlines() == ["x?  y: Two errors.", "  The label a?b is odd."]
    assert error.problem.file == "x\n  y"
