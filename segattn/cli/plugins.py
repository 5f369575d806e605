"""The commands that list the plug-ins. Their docstrings are the text of `--help`."""

import inspect
from typing import Any

from segattn.cli.tables import print_json, print_table
from segattn.gates import describe_gates
from segattn.networks.architectures import NETWORKS
from segattn.training.losses import LOSSES
from segattn.training.transforms import TRANSFORMS

# Each registry, by the setting that names its plug-ins.
_SETTINGS = {"network.architecture": NETWORKS, "training.loss": LOSSES, "training.transforms": TRANSFORMS}


def gates(*, json: bool = False) -> None:
    """List the gates, with their papers and options.

    Args:
        json: Print JSON.
    """
    described = describe_gates()
    if json:
        print_json(described)
        return
    rows = []
    for gate in described:
        options = "\n".join(f"{option}={default}" for option, default in gate["options"].items())
        rows.append([gate["name"], gate["attends_to"], gate["paper"], options])
    print_table(["Gate", "Attends to", "Paper", "Options"], rows)
    print("Set an option with --set network.gate_options.GATE.OPTION=VALUE")


def plugins(*, json: bool = False) -> None:
    """List the networks, losses and transforms, with their options.

    Args:
        json: Print JSON.
    """
    described: dict[str, list[dict[str, Any]]] = {
        setting: [
            {"name": name, "summary": _first_line(plugin), "options": registry.defaults(name)}
            for name, plugin in registry.usable().items()
        ]
        for setting, registry in _SETTINGS.items()
    }
    if json:
        print_json(described)
        return
    for setting, entries in described.items():
        rows = []
        for entry in entries:
            options = "\n".join(f"{option}={default}" for option, default in entry["options"].items())
            rows.append([entry["name"], entry["summary"], options])
        print_table([setting, "What it is", "Options"], rows)


def _first_line(plugin: object) -> str:
    return (inspect.getdoc(plugin) or "").partition("\n")[0]
