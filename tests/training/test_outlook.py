import numpy as np
import pytest

from segattn.training.outlook import outlook


def rows(dice, loss=(1, 0.5)):
    """Ten validations that change evenly, each after a row without one."""
    validated = zip(np.linspace(*dice, 10), np.linspace(*loss, 10), strict=True)
    pairs = [({"val_dice": None, "val_loss": None}, {"val_dice": a, "val_loss": b}) for a, b in validated]
    return [row for pair in pairs for row in pair]


@pytest.mark.parametrize(
    ("curves", "advice"),
    [
        (rows((0.1, 0.91)), "from 0.505 to 0.865, so more time would probably help"),
        (rows((0.9, 0.91)), "more time would probably gain little"),
        (rows((0.8, 0.8), loss=(0.3, 0.6)), "more cases would help"),
        (rows((0, 0.05)), "check the masks"),
    ],
)
def test_the_advice_follows_the_curves(curves, advice):
    assert advice in outlook(curves)


def test_a_few_points_give_no_advice():
    assert outlook(rows((0.1, 0.9))[:6]) is None
