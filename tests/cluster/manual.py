"""The manual's scripts, with a smaller budget and fewer resources."""

import re
import shlex
from pathlib import Path

from tests.workflows.runs import ONE_STEP, TINY

_PAGE = Path(__file__).parents[2] / "docs" / "long-runs.md"
_NETWORK = shlex.join(f"--set={key}={value}" for key, value in TINY.items())

# Two folds of two steps, with a pause after each job's first step.
BRIEF = {"--time 48h": f"--steps 2 {_NETWORK}", "--folds 5": "--folds 2", "3h30m": ONE_STEP}
# Only a signal ends this. It reaches the loader workers too.
ENDLESS = {"--time 48h": f"--time 48h --set=training.workers=1 {_NETWORK}"}
ENDLESS["--resume"] = f"--resume --set=training.checkpoint_every={ONE_STEP}"


def script(heading, changes):
    """The first script under a heading, with its paths made relative. Each of the changes must find its text."""
    text = re.search(rf"^#+ {heading}\n.*?```sh\n(.*?)```", _PAGE.read_text(encoding="utf-8"), re.S | re.M)[1]
    for old, new in changes.items():
        assert old in text, f"The script no longer says {old!r}."
        text = text.replace(old, new)
    return re.sub(r" /(data|scratch)/", r" \1/", text)
