import segattn
from tests.promises.interface import facts, released


def test_nothing_that_was_released_has_gone():
    assert not released() - set(facts())


def test_whatever_is_new_has_been_recorded():
    assert not set(facts()) - released(), "If it is meant to be public, run: python -m tests.promises.interface"


def test_a_renamed_argument_would_be_noticed(monkeypatch):
    monkeypatch.setattr(segattn.Model, "save", lambda self, folder, *, overwrite=False: None)
    assert released() - set(facts()) == {"Model.save requires (out)", "Model.save takes out at 0"}
