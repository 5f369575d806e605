"""The manual's torchrun script, on two nodes."""

import segattn
from tests.cluster.manual import BRIEF, ENDLESS, script
from tests.cluster.nodes import ADDRESSES, wait_until
from tests.processes import PATIENCE
from tests.workflows.runs import curves, record, weights

ONE_PROCESS = {"--nproc-per-node 4": "--nproc-per-node 1"}


def start_on(nodes):
    """Each node's script leads a process group, whose number is in the file `<node>.pid`."""
    command = 'echo $$ > "$HOSTNAME.pid"; exec bash job.sh'
    return [node.start("setsid", "bash", "-c", command, log=f"{node.name}.log") for node in nodes]


def logs(folder):
    return "".join(log.read_text() for log in folder.glob("node*.log"))


def exit_codes(jobs):
    return [job.wait(PATIENCE) for job in jobs]


def test_a_cross_validation_is_paused_and_resumed_until_it_is_finished(nodes, folder):
    (folder / "job.sh").write_text(script("torchrun", BRIEF | {"--nproc-per-node 4": "--nproc-per-node 2"}))
    assert [exit_codes(start_on(nodes)) for _ in range(3)] == [[75, 75], [75, 75], [0, 0]]
    run = folder / "scratch/liver"
    assert "Device: 4 × cpu" in logs(folder)
    assert curves(run, "step") == ["1", "2", "1", "2"]
    assert len(weights(run)) == 2
    assert len(record(run, "validation/scores.json")["cases"]) == 6


def name_themselves_by_loopback(nodes, folder):
    """As Debian's installer sets up a machine."""
    for node in nodes:
        hosts = (folder / "hosts").read_text().replace(ADDRESSES[node.name], "127.0.1.1")
        (folder / f"{node.name}.hosts").write_text(hosts)
        node.run("mount", "--bind", f"{node.name}.hosts", "/etc/hosts")


def test_nodes_that_name_themselves_by_loopback_are_told_to_name_the_interface(nodes, folder):
    name_themselves_by_loopback(nodes, folder)
    (folder / "job.sh").write_text(script("torchrun", BRIEF | ONE_PROCESS))
    start_on(nodes)
    wait_until(lambda: "set GLOO_SOCKET_IFNAME" in logs(folder))


def test_with_the_interface_named_they_connect(nodes, folder):
    name_themselves_by_loopback(nodes, folder)
    (folder / "job.sh").write_text("export GLOO_SOCKET_IFNAME=eth0\n" + script("torchrun", BRIEF | ONE_PROCESS))
    assert exit_codes(start_on(nodes)) == [75, 75]


def test_a_signal_to_one_node_pauses_both(nodes, folder):
    (folder / "job.sh").write_text(script("torchrun", ENDLESS | ONE_PROCESS))
    jobs = start_on(nodes)
    run = folder / "scratch/liver"
    wait_until(lambda: any(run.rglob("step-*.ckpt")))
    nodes[1].run("bash", "-c", 'kill -TERM -- "-$(cat node1.pid)"')
    assert exit_codes(jobs)[0] == 75
    assert segattn.status(run).reason == "A signal stopped it."
