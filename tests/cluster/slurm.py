"""A private Slurm cluster on the two nodes. Its key, its config, its state and its logs lie in their shared folder."""

import os

from tests.cluster.nodes import wait_until

_CONFIG = """\
ClusterName=trial
SlurmctldHost=node0
SlurmUser=root
# A requeued job waits until its credential has expired, which by default takes two minutes.
AuthInfo=socket={folder}/munge.socket,cred_expire=10
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
JobCompType=jobcomp/filetxt
JobCompLoc={folder}/jobs.log
MailProg=/bin/true
MpiDefault=none
# These two leave the machine's control groups alone.
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=2
SlurmdParameters=config_overrides
NodeName=node[0-1] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    """The daemons end with their nodes."""

    def __init__(self, nodes):
        self._head = head = nodes[0]
        self._folder = folder = head.folder
        (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder))
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        # Without --force, munged wants a socket that every user can reach.
        head.start("munged", "--foreground", "--force", f"--socket={folder}/munge.socket", *files, log="munged.log")
        wait_until((folder / "munge.socket").exists)
        head.start("slurmctld", "-D", log="slurmctld.log")
        for node in nodes:
            node.start("slurmd", "-D", log=f"slurmd-{node.name}.log")
        wait_until(lambda: head.run("sinfo", "--noheader", "--format=%D %t") == "2 idle")

    def submit(self, script):
        """Queue a script, and return the number of its job."""
        (self._folder / "job.sh").write_text(script)
        return self._head.run("sbatch", "--parsable", "job.sh")

    def wait(self):
        wait_until(lambda: not self._head.run("squeue", "--noheader"))

    def jobs(self):
        """What Slurm knows of each job, and of each task of an array."""
        lines = self._head.run("scontrol", "--oneliner", "show", "job").splitlines()
        return [dict(field.partition("=")[::2] for field in line.split()) for line in lines]
