"""Commands in processes of their own, which start at once since they are forked with torch already loaded."""

import multiprocessing.connection
import os
import runpy
import signal
import sys
from collections import namedtuple

from segattn.cli import main

Outcome = namedtuple("Outcome", "code out err")
# Only a hang gets near it.
PATIENCE = 600

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(["tests.preloaded"])


class Command:
    """`before` is called in the new process first, to set a fault in place. A `script` runs in place of `segattn`."""

    def __init__(self, *arguments, before=None, script=None, environment=None):
        arguments = [str(argument) for argument in arguments]
        environment = dict(environment or os.environ)
        self._readers, writers = zip(_CONTEXT.Pipe(duplex=False), _CONTEXT.Pipe(duplex=False), strict=True)
        self._process = _CONTEXT.Process(target=_run, args=(arguments, before, script, environment, writers))
        self._process.start()
        for writer in writers:
            writer.close()

    def wait(self):
        """The outcome, once the process and all that it has started have closed their output."""
        try:
            out, err = _read_to_the_end(self._readers)
            self._process.join(PATIENCE)
            assert self._process.exitcode is not None, "The command hangs."
            return Outcome(self._process.exitcode, out, err)
        finally:
            self.kill()

    def kill(self):
        self._process.kill()


def _read_to_the_end(readers):
    received, still_open = dict.fromkeys(readers, b""), set(readers)
    while still_open:
        ready = multiprocessing.connection.wait(still_open, PATIENCE)
        assert ready, "The command hangs."
        for reader in ready:
            if chunk := os.read(reader.fileno(), 65536):
                received[reader] += chunk
            else:
                still_open.remove(reader)
    return [data.decode() for data in received.values()]


def _run(arguments, before, script, environment, writers):
    os.environ.update(environment)
    # A shell leaves SIGINT ignored in what it starts in the background.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for descriptor, writer in enumerate(writers, start=1):
        os.dup2(writer.fileno(), descriptor)
    # The old streams remember what they were first opened on, and would try to seek in a pipe.
    sys.stdout, sys.stderr = (os.fdopen(descriptor, "w", buffering=1, closefd=False) for descriptor in (1, 2))
    if before:
        before()
    if script:
        sys.argv[1:] = arguments
        runpy.run_path(str(script), run_name="__main__")
    else:
        sys.exit(main(arguments))
