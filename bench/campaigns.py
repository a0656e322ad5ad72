"""Measures campaigns. Run it with the Python whose PyTorch is to be used, 3.12 or later."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from common import GRADIFF, memory_below

BENCH = Path(__file__).resolve().parent
NNSMITH_OPS = 8


def fuzz_command(options: argparse.Namespace, out: Path, *more: object) -> list[str]:
    fixed: list[object] = ["--python", sys.executable, "--json", "--out", out]
    fixed += [f"--backend={backend}" for backend in options.backend.split(",")]
    return [str(word) for word in [GRADIFF, "fuzz", *fixed, "--time", options.seconds, *more]]


def search(options: argparse.Namespace, *more: object, **environment: str) -> dict[str, Any]:
    """Runs `gradiff fuzz` with `more` as extra arguments, and returns its JSON report.

    Triage is off, so that gradiff can be compared with the fuzzer NNSmith, which does no triage.
    """
    with tempfile.TemporaryDirectory() as out:
        command = fuzz_command(options, Path(out), "--triage-share", 0, *more)
        result = subprocess.run(
            command, env=os.environ | environment, capture_output=True, check=True
        )
    report: dict[str, Any] = json.loads(result.stdout)
    return report


@contextlib.contextmanager
def counting_lines(name: str) -> Iterator[dict[str, str]]:
    """Counts the lines of PyTorch's compiler that processes reach, and prints the count on exit.

    Yields the environment variables that make a process load bench/lines/sitecustomize.py.
    """
    with tempfile.TemporaryDirectory() as folder:
        yield {"COMPILER_LINES": folder, "PYTHONPATH": str(BENCH / "lines")}
        lines = {line for log in Path(folder).iterdir() for line in log.read_text().splitlines()}
    print(f"{name}: {len(lines)} compiler lines", flush=True)


def reach(options: argparse.Namespace) -> None:
    """Compares gradiff with NNSmith on one core, in compiler lines reached and ops per second."""
    with counting_lines("gradiff") as environment:
        report = search(options, "--seed", 1, "--jobs", 1, **environment)
    print(
        f"gradiff: {report['compiles']} programs, {report['compiled_ops'] / report['seconds']:.1f} "
        f"ops a second, {report['comparisons'] / report['compiles']:.1f} input sets each"
    )
    if not options.nnsmith:
        return
    with counting_lines("NNSmith") as environment, tempfile.TemporaryDirectory() as folder:
        settings = (
            f"fuzz.time={options.seconds}s fuzz.root=out fuzz.seed=1 "
            "fuzz.save_test=tests model.type=torch "
            f"backend.type=pt2 backend.target=cpu "
            f"mgen.grad_check=true mgen.max_nodes={NNSMITH_OPS}"
        )
        # NNSmith's `pt2` backend calls torch.compile. This start-up code patches torch.compile to
        # use the backend given with --backend, and then runs NNSmith.
        launcher = (
            "import torch; torch.set_num_threads(1); real = torch.compile;"
            "torch.compile = lambda model, **_: "
            f"real(model, fullgraph=True, backend={options.backend!r}); import runpy;"
            "runpy.run_module('nnsmith.cli.fuzz', run_name='__main__', alter_sys=True)"
        )
        environment |= {"TORCHINDUCTOR_CACHE_DIR": folder, "TORCHINDUCTOR_COMPILE_THREADS": "1"}
        command = [options.nnsmith, "-c", launcher, *settings.split()]
        # NNSmith checks its time limit only between programs, and one program can run for many
        # minutes. So NNSmith is killed when it overruns, and that is not an error.
        with contextlib.suppress(subprocess.TimeoutExpired):
            subprocess.run(
                command,
                cwd=folder,
                env=os.environ | environment,
                capture_output=True,
                check=True,
                timeout=options.seconds + 20,
            )
        programs = len(list(Path(folder, "tests").iterdir()))
    print(
        f"NNSmith: {programs} programs, {NNSMITH_OPS * programs / options.seconds:.1f} ops a second"
    )


def overhead(options: argparse.Namespace) -> None:
    """Measures the share of a campaign's time that is spent in PyTorch.

    As a cross-check, it also times the campaign's programs in PyTorch alone, with bare_loop.py.
    """
    with tempfile.NamedTemporaryFile() as record:
        report = search(options, "--seed", 1, "--jobs", 1, "--record", record.name)
        command = [sys.executable, str(BENCH / "plain_pytorch" / "bare_loop.py"), record.name]
        bare = float(subprocess.run(command, capture_output=True, check=True).stdout)
    searching = report["job_seconds"] - report["triage_seconds"]
    print(
        f"of {searching:.0f} s: {report['torch_seconds'] / searching:.1%} in PyTorch, "
        f"{report['judging_seconds'] / searching:.1%} judging; "
        f"the bare loop takes {bare / searching:.1%}"
    )


def guidance(options: argparse.Namespace) -> None:
    """Compares how many compiler lines campaigns reach with and without coverage feedback."""
    for seed in (1, 2, 3):
        guided, unguided = (
            search(options, "--seed", seed, "--jobs", 1, *flags)["lines"]
            for flags in ([], ["--unguided"])
        )
        print(f"seed {seed}: {guided} lines guided, {unguided} unguided", flush=True)


def scaling(options: argparse.Namespace) -> None:
    """Compares the number of compiles that two jobs and one job make in the same time."""
    one, two = (search(options, "--seed", 1, "--jobs", jobs)["compiles"] for jobs in (1, 2))
    print(f"{one} compiles with one job, {two} with two: {two / one:.2f} times")


def endurance(options: argparse.Namespace) -> None:
    """Measures memory early and late in a long campaign, and then describes its findings."""
    start, samples = time.monotonic(), []
    command = fuzz_command(options, options.out, "--seed", 1, "--jobs", 1)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            samples.append((time.monotonic() - start, memory_below(process.pid) / 1024))
            time.sleep(2)
    # Memory use swings as workers start and end, so single samples are not comparable. Report the
    # peak in the first sixth of the campaign and the peak in the last sixth.
    for end in (options.seconds / 6, options.seconds):
        peak = max(memory for when, memory in samples if end - options.seconds / 6 < when <= end)
        print(f"peak memory in the {options.seconds / 6:.0f} s before {end:.0f} s: {peak:.0f} MB")
    findings(options)


def findings(options: argparse.Namespace) -> None:
    """Prints the size and reduction time of a campaign's findings, and how many reproduce."""
    found = [json.loads(file.read_text()) for file in options.out.glob("findings/*/finding.json")]
    repros = [options.out / "findings" / each["id"] / "repro.py" for each in found]
    failing = [
        subprocess.run([sys.executable, repro], capture_output=True).returncode != 0
        for repro in repros
    ]
    print(
        f"{len(found)} findings, of which {sum(failing)} reproduce; the median has "
        f"{statistics.median(each['op_count'] for each in found)} ops"
    )
    for backend in sorted({each["first_backend"] for each in found}):
        seconds = [each["reduction_seconds"] for each in found if each["first_backend"] == backend]
        print(f"{len(seconds)} reduced on {backend}, in a median of {statistics.median(seconds)} s")


def main() -> None:
    measures = {
        each.__name__: each for each in (reach, overhead, guidance, scaling, endurance, findings)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--backend", default="aot_eager", help="backends, separated by commas")
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument(
        "--nnsmith", metavar="PYTHON", help="a Python that has NNSmith and the same PyTorch"
    )
    parser.add_argument("--out", type=Path, default=Path("build/bench/campaign"))
    options = parser.parse_args()
    measures[options.measure](options)


if __name__ == "__main__":
    main()
