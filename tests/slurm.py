"""A real Slurm with one node, on loopback, with everything of its own in one folder. It needs root: see `make slurm`.

    python tests/slurm.py FOLDER

Jobs in the partition `urgent` pre-empt those in `main`. The node has one make-believe GPU.
"""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

CONFIG = """ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={0}
SlurmdPort={1}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
ReturnToService=2
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000 Gres=gpu:1
PartitionName=main Nodes=localhost Default=YES PriorityTier=1
PartitionName=urgent Nodes=localhost PriorityTier=2 PreemptMode=OFF
"""
# Slurm listens on the address of the host's name, so its daemons get a name of their own.
AS_LOCALHOST = ("unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "-")


@contextmanager
def running(folder):
    """Yields the path for SLURM_CONF."""
    folder.mkdir(parents=True, exist_ok=True)
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        ports = first.getsockname()[1], second.getsockname()[1]
    (config := folder / "slurm.conf").write_text(CONFIG.format(*ports, folder=folder))
    (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(os.urandom(128))
    munge = [
        f"--{name}={folder}/munge.{name.split('-')[0]}" for name in ("socket", "key-file", "pid-file", "seed-file")
    ]
    daemons = (
        ["munged", "--foreground", "--force", *munge],
        [*AS_LOCALHOST, "slurmctld", "-D"],
        [*AS_LOCALHOST, "slurmd", "-D"],
    )
    options = {"env": os.environ | {"SLURM_CONF": str(config)}, "text": True}
    with ExitStack() as stack:
        log = stack.enter_context((folder / "log.txt").open("w"))
        for command in daemons:
            stack.callback(stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log, **options)).terminate)
            time.sleep(0.3)
        for _ in range(100):
            if "idle" in subprocess.run(["sinfo"], capture_output=True, **options).stdout:
                break
            time.sleep(0.2)
        else:
            raise RuntimeError((folder / "log.txt").read_text())
        stack.callback(subprocess.run, ["scancel", "--me"], **options)
        yield config


if __name__ == "__main__":
    with running(Path(sys.argv[1]).absolute()) as path:
        input(f"export SLURM_CONF={path}\nPress Enter to stop.")
