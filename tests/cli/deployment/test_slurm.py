"""Runs scripts/slurm-campaign on a real single-node Slurm, in a private network namespace."""

import os
import shutil
import socket
import subprocess
import unittest

from support import GRADIFF, ROOT, CommandTest

CONFIGURATION = """
    ClusterName=test
    SlurmctldHost={host}(127.0.0.1)
    SlurmUser=root
    AuthType=auth/none
    CredType=cred/none
    ProctrackType=proctrack/linuxproc
    TaskPlugin=task/none
    MpiDefault=none
    SelectType=select/cons_tres
    SelectTypeParameters=CR_CPU
    SchedulerParameters=sched_interval=1,batch_sched_delay=0
    SlurmdParameters=config_overrides
    StateSaveLocation={state}
    SlurmdSpoolDir={state}/spool
    SlurmctldPidFile={state}/slurmctld.pid
    SlurmdPidFile={state}/slurmd.pid
    NodeName={host} NodeAddr=127.0.0.1 CPUs=2
    PartitionName=main Nodes={host} Default=YES
"""

# This script starts Slurm, runs its arguments as a command and waits for the queue to empty. It
# gives the loopback interface a second address, because name resolution returns no IPv4 results on
# a host whose only address is 127.0.0.1.
CLUSTER = """
    set -e
    ip link set lo up
    ip address add 192.0.2.1/32 dev lo
    trap 'kill $(jobs -p); wait' EXIT
    slurmctld -D &
    slurmd -D &
    until sinfo --noheader 2>/dev/null | grep -q idle; do sleep 0.5; ((SECONDS < 60)); done
    "$@"
    while [[ $(squeue --noheader) ]]; do sleep 0.5; ((SECONDS < 240)); done
"""


def can_run_slurm():
    isolated = ["unshare", "--net", "true"]
    has_programs = all(map(shutil.which, ["slurmctld", "slurmd", "sbatch", "ip", "unshare"]))
    return has_programs and os.geteuid() == 0 and subprocess.run(isolated).returncode == 0


class Slurm(CommandTest):
    @unittest.skipUnless(can_run_slurm(), "Slurm (not installed, or no root)")
    def test_shards_run_as_an_array_and_are_merged(self):
        state = self.plain_folder()
        text = CONFIGURATION.format(host=socket.gethostname().split(".")[0], state=state)
        (state / "slurm.conf").write_text(text)
        submit = [ROOT / "scripts/slurm-campaign", "night", "2", "-p", "main", "--"]
        options = ["--backend", "native", "--seed", "1", "--runs", "150", "--jobs", "1"]
        result = subprocess.run(
            ["unshare", "--net", "bash", "-c", CLUSTER, "-", *submit, *options],
            cwd=self.folder,
            env=os.environ | {"SLURM_CONF": str(state / "slurm.conf"), "GRADIFF": GRADIFF},
            capture_output=True,
            text=True,
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertEqual(self.json("triage", "night/merged", status=0)["programs"], 300)
        first, second = (
            {p.name for p in self.folder.glob(f"night/shard-{i}/corpus/*")} for i in (0, 1)
        )
        self.assertTrue(first and second and not first & second)


if __name__ == "__main__":
    unittest.main()
