"""What the fork server of processes.py loads once, so that no command has to."""

import gc
import importlib

import segattn

# Nothing that an import makes is garbage, and a collection in a fork would copy every page that it visits.
gc.disable()
for name in segattn.__all__:
    getattr(segattn, name)
for name in ("segattn.cli.commands", "torch._dynamo", "pytest"):
    importlib.import_module(name)
gc.freeze()
gc.enable()
