"""Commands in processes of their own, which start at once since they are forked with torch already loaded."""

import multiprocessing
import os
import signal
import sys
import tempfile
from collections import namedtuple
from pathlib import Path

from segattn.cli import main

Outcome = namedtuple("Outcome", "code out err")
# Only a hang gets near it.
PATIENCE = 600

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["segattn.runs.run", "segattn.cli.commands", "torch._dynamo"])


class Command:
    """`before` is called in the new process first, to set a fault in place."""

    def __init__(self, *arguments, before=None):
        self._folder = tempfile.TemporaryDirectory()
        arguments = [str(argument) for argument in arguments]
        self._process = _CONTEXT.Process(target=_run, args=(arguments, before, self._folder.name, dict(os.environ)))
        self._process.start()

    def wait(self):
        self._process.join(PATIENCE)
        code = self._process.exitcode
        self._process.kill()
        with self._folder as folder:
            assert code is not None, "The command hangs."
            return Outcome(code, *(Path(folder, name).read_text() for name in ("out", "err")))


def _run(arguments, before, folder, environment):
    os.environ.update(environment)
    # A shell leaves SIGINT ignored in what it starts in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for name, descriptor in (("out", 1), ("err", 2)):
        os.dup2(os.open(Path(folder, name), os.O_WRONLY | os.O_CREAT), descriptor)
    if before:
        before()
    sys.exit(main(arguments))
