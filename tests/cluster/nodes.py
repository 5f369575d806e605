"""Two nodes on one machine, joined by a cable to each other and to nothing else.

A node is a set of namespaces, with its own network, host name, mounts and processes. It lasts as long as a pipe from
this process is open. However this process ends, the kernel then ends all that runs on the node, and removes the node.
"""

import subprocess
import time
from contextlib import ExitStack, contextmanager

from tests.processes import PATIENCE

ADDRESSES = {"node0": "10.0.0.1", "node1": "10.0.0.2"}
# The shell is the node's first process, so it adopts the orphans of the others.
_BOOT = 'hostname "$0" && mount --bind "$1" /etc/hosts && echo up && cat; exit'
_NAMESPACES = {"net": "net", "uts": "uts", "mount": "mnt", "pid": "pid_for_children"}


class Node:
    """Commands on a node run in `folder`, which all nodes share, with the variables of `environment`."""

    def __init__(self, name, folder, environment):
        self.name, self.folder, self.environment = name, folder, environment
        self._commands = []
        unshare = ["unshare", *(f"--{kind}" for kind in _NAMESPACES), "--fork", "--kill-child", "--mount-proc"]
        boot = ["bash", "-c", _BOOT, name, folder / "hosts"]
        self._first = subprocess.Popen([*unshare, *boot], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.pid = self._first.pid
        assert self._first.stdout.readline() == b"up\n", "Namespaces were refused. They need Linux, and root."

    def start(self, *command, log):
        """Start a command, whose output is added to the file `log`."""
        with (self.folder / log).open("a") as file:
            process = self._open(command, stdout=file, stderr=file)
        self._commands.append(process)
        return process

    def run(self, *command, code=0):
        """Wait for a command, which must end with this exit code, and return its output."""
        process = self._open(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        out, err = process.communicate(timeout=PATIENCE)
        assert process.returncode == code, (command, process.returncode, out, err)
        return out.strip()

    def close(self):
        self._first.communicate()
        for process in self._commands:
            process.wait()

    def _open(self, command, **streams):
        namespaces = [f"--{kind}=/proc/{self.pid}/ns/{file}" for kind, file in _NAMESPACES.items()]
        nsenter = ["nsenter", *namespaces, f"--wd={self.folder}"]
        return subprocess.Popen(
            [*nsenter, *map(str, command)], env=self.environment, stdin=subprocess.DEVNULL, **streams
        )


@contextmanager
def two_nodes(folder, environment):
    hosts = {"localhost": "127.0.0.1"} | ADDRESSES
    (folder / "hosts").write_text("".join(f"{address} {name}\n" for name, address in hosts.items()))
    with ExitStack() as stack:
        nodes = []
        for name in ADDRESSES:
            nodes.append(Node(name, folder, environment))
            stack.callback(nodes[-1].close)
        ends = [["name", "eth0", "netns", str(node.pid)] for node in nodes]
        subprocess.run(["ip", "link", "add", *ends[0], "type", "veth", "peer", *ends[1]], check=True)
        for node in nodes:
            node.run("ip", "address", "add", f"{ADDRESSES[node.name]}/24", "dev", "eth0")
            node.run("ip", "link", "set", "eth0", "up")
            node.run("ip", "link", "set", "lo", "up")
        yield nodes


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.5)
