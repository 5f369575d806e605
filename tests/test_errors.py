import pickle

from segattn import InputError


def test_a_refusal_keeps_its_parts_between_processes():
    copy = pickle.loads(pickle.dumps(InputError("It is empty.", "Fill it.", "a.csv")))
    assert str(copy) == "a.csv: It is empty. Fill it."
    assert (copy.problem.file, copy.problem.cause, copy.problem.remedy) == ("a.csv", "It is empty.", "Fill it.")
