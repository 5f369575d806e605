"""The code that runs in the browser: ours from web/, and NiiVue from the installed ipyniivue package."""

import re
from functools import cache
from importlib.metadata import distribution
from importlib.resources import files
from urllib.parse import unquote

from segattn.errors import InputError
from segattn.runtime.extras import import_extra

_WEB = files("segattn.viz") / "web"
_IMPORT = re.compile(r'^import .* from "\./(.*)";\n', re.MULTILINE)
# ipyniivue holds the whole of NiiVue as one percent-encoded text, for the pages that it saves itself.
_NIIVUE = re.compile(r'"(var%20[^"]*export%7B[^"]*)"')


def web_file(name: str) -> str:
    return (_WEB / name).read_text(encoding="utf-8")


def script(name: str) -> str:
    """A module of web/ as one text, with all that it imports before it. So their top-level names must differ."""
    return "\n".join(_IMPORT.sub("", web_file(module)) for module in dict.fromkeys(_with_imports(name)))


@cache
def niivue_module() -> str:
    """NiiVue as a JavaScript module. ipyniivue's own widget would keep it from us, and report each move to Python."""
    package = import_extra("ipyniivue", "notebook", "The viewer")
    if found := _NIIVUE.search((files(package) / "static/widget.js").read_text(encoding="utf-8")):
        return unquote(found[1])
    cause = f"The viewer cannot use version {distribution('ipyniivue').version} of ipyniivue."
    raise InputError(cause, 'Install the one that it needs with: pip install ".[notebook]"')


def niivue_licence() -> str:
    return distribution("ipyniivue").read_text("licenses/LICENSE") or ""


def _with_imports(name: str) -> list[str]:
    return [*(module for imported in _IMPORT.findall(web_file(name)) for module in _with_imports(imported)), name]
