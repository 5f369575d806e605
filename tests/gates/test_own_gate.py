"""docs/own-gate.md works as written."""

import re
from pathlib import Path

from torch.testing import assert_close

from segattn import list_gates
from tests.gates.support import features, fresh


def test_the_how_to_runs(dims):
    page = (Path(__file__).parents[2] / "docs" / "own-gate.md").read_text()
    names = {"__name__": "how_to"}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)), names)
    assert "contrast" in list_gates()
    assert names["logits"].shape == (1, 3, 16, 16, 16)
    x = features(dims)
    y, maps = fresh("contrast", dims, floor=0.5).attend(x)
    assert_close(y, x * maps["channel"].values)
    assert maps["channel"].values.min() > 0.5
