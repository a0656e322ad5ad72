"""A campaign survives being killed, interrupted or started twice, and reports a full disk.

GRADIFF_KILLS sets how often the campaign is killed, and GRADIFF_KILL_BACKEND sets its backend.
"""

import contextlib
import json
import os
import random
import signal
import subprocess
import time
import unittest
from pathlib import Path

from support import GRADIFF, CommandTest, wait_until

PLANTED = ("--backend", "native", "--config", "native.plant=all")


def processes_with(marker):
    """Lists the processes whose environment holds `marker`, which all descendants inherit."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if marker.encode() in (folder / "environ").read_bytes():
                found.append(int(folder.name))
    return found


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


class Survival(CommandTest):
    def start(self, *options):
        self.scratch = self.folder / "tmp"
        self.scratch.mkdir(exist_ok=True)
        process = subprocess.Popen(
            [GRADIFF, "fuzz", "--out", "out", "--time", "600", "--seed", "1", "--json", *options],
            cwd=self.folder,
            env=os.environ | {"TMPDIR": str(self.scratch)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        return process

    def campaign_processes(self):
        return processes_with(f"TMPDIR={self.scratch}\0")

    def corpus(self):
        return set(self.folder.glob("out/corpus/*.prog"))

    def wait_for_progress(self, process):
        before = self.corpus()
        wait_until(lambda: process.poll() is not None or self.corpus() - before)

    def test_kills_lose_no_finding_and_corrupt_nothing(self):
        backend = os.environ.get("GRADIFF_KILL_BACKEND", "native")
        options, longest = (PLANTED, 1.5) if backend == "native" else (("--backend", backend), 20)
        moments = random.Random(1)
        known = set()
        for _ in range(int(os.environ.get("GRADIFF_KILLS", "8"))):
            process = self.start(*options, "--jobs", "2")
            wait_until((self.folder / "out/campaign.json").exists)
            time.sleep(moments.uniform(0, longest))
            process.kill()
            wait_until(lambda: not self.campaign_processes())
            result = self.gradiff("triage", "out", "--json", "--html", "page.html", status=0)
            self.assertNotIn("skipped", result.stderr)
            found = {finding["id"] for finding in json.loads(result.stdout)["findings"]}
            self.assertLessEqual(known, found)
            known = found
        report = self.json(
            "fuzz", "--out", "out", *options, "--runs", 100 if backend == "native" else 0, status=0
        )
        self.assertLessEqual(known, {finding["id"] for finding in report["findings"]})
        self.json("replay", "out", status=0)

    def test_outlives_its_processes_and_resumes_without_compiling_the_corpus(self):
        process = self.start("--jobs", "1", "--triage-share", "0")
        # Kill each level of the campaign's process tree in turn. `generation` is the depth below
        # the supervisor: 3 is a worker, 2 is the Python launcher that forks workers, and 1 is the
        # job.
        for generation in (3, 2, 1):
            self.wait_for_progress(process)
            victims = [process.pid]
            for _ in range(generation):
                victims = [pid for pid in self.campaign_processes() if parent_of(pid) in victims]
            for victim in victims:
                os.kill(victim, signal.SIGKILL)
            time.sleep(1)
        self.wait_for_progress(process)
        self.assertIn("another campaign", self.gradiff("fuzz", "--out", "out", status=2).stderr)

        process.send_signal(signal.SIGINT)
        stdout, stderr = process.communicate()
        self.assertEqual(process.returncode, 0, stderr)
        self.assertIn("Next,", stderr)
        first = json.loads(stdout)
        # Killing the job always causes one restart. Killing the launcher, which forks workers,
        # causes a second one only if the job needed a new worker afterwards.
        self.assertIn(first["restarts"], (1, 2))
        wait_until(lambda: not self.campaign_processes())
        self.assertEqual(list(self.scratch.glob("gradiff-*")), [])

        options = ("--runs", 1, "--jobs", 1, "--triage-share", 0)
        resumed = self.json("fuzz", "--out", "out", *options, status=0)
        self.assertEqual(resumed["programs"], 1)
        self.assertGreaterEqual(resumed["lines"], first["lines"])

    def test_a_full_disk_is_a_clear_error(self):
        (self.folder / "small").mkdir()
        mounted = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
        script = 'mount -t tmpfs -o size=200k none small || exit 77; exec "$@"'
        command = [*mounted, script, "-", GRADIFF, "fuzz", "--out", "small/out", *PLANTED]
        result = subprocess.run(command, cwd=self.folder, capture_output=True, text=True)
        if result.returncode == 77 or result.stderr.startswith("unshare:"):
            self.skipTest("a full disk (cannot mount one)")
        self.assertEqual(result.returncode, 3, result.stderr)
        self.assertIn("No space left on device", result.stderr)


if __name__ == "__main__":
    unittest.main()
