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
def logging_lines(lines: set[str]) -> Iterator[dict[str, str]]:
    """Adds to `lines`, on exit, the lines of PyTorch's compiler that processes have reached.

    Yields the environment variables that make a process load bench/lines/sitecustomize.py.
    """
    with tempfile.TemporaryDirectory() as folder:
        yield {"COMPILER_LINES": folder, "PYTHONPATH": str(BENCH / "lines")}
        lines.update(*(log.read_text().splitlines() for log in Path(folder).iterdir()))


def count_under(path: str, lines: set[str]) -> int:
    return sum(line.startswith(path) for line in lines)


def describe_lines(lines: set[str]) -> str:
    return f"{len(lines)} compiler lines, {count_under('_inductor/', lines)} of them in Inductor"


def lines_of_search(options: argparse.Namespace, seed: int, *flags: str) -> set[str]:
    lines: set[str] = set()
    with logging_lines(lines) as environment:
        search(options, "--seed", seed, "--jobs", 1, *flags, **environment)
    return lines


def reach(options: argparse.Namespace) -> None:
    """Compares gradiff with NNSmith on one core, in compiler lines reached and ops per second."""
    lines: set[str] = set()
    with logging_lines(lines) as environment:
        report = search(options, "--seed", options.seed, "--jobs", 1, **environment)
    print(
        f"gradiff: {describe_lines(lines)}; {report['compiles']} programs, "
        f"{report['compiled_ops'] / report['seconds']:.2f} ops a second, "
        f"{report['comparisons'] / report['compiles']:.1f} input sets each",
        flush=True,
    )
    if options.nnsmith:
        run_nnsmith(options)


def run_nnsmith(options: argparse.Namespace) -> None:
    lines: set[str] = set()
    with logging_lines(lines) as environment, tempfile.TemporaryDirectory() as folder:
        settings = (
            f"fuzz.time={options.seconds}s fuzz.root=out fuzz.seed={options.seed} "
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
        f"NNSmith: {describe_lines(lines)}; {programs} programs, "
        f"{NNSMITH_OPS * programs / options.seconds:.2f} ops a second"
    )


def overhead(options: argparse.Namespace) -> None:
    """Measures the share of a campaign's time that is spent in PyTorch.

    As a cross-check, it also times the campaign's programs in PyTorch alone, with bare_loop.py.
    """
    with tempfile.NamedTemporaryFile() as record:
        report = search(options, "--seed", options.seed, "--jobs", 1, "--record", record.name)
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
    for seed in range(options.seed, options.seed + 3):
        for name, flags in (("guided", []), ("unguided", ["--unguided"])):
            lines = lines_of_search(options, seed, *flags)
            print(f"seed {seed}, {name}: {describe_lines(lines)}", flush=True)


def focus(options: argparse.Namespace) -> None:
    """Compares how many lines of each of --files a campaign reaches with and without --focus."""
    ordinary = lines_of_search(options, options.seed)
    for file in options.files:
        focused = lines_of_search(options, options.seed, "--focus", f"torch/{file}")
        print(
            f"{file}: {count_under(file, focused)} lines with --focus, "
            f"{count_under(file, ordinary)} without",
            flush=True,
        )


def scaling(options: argparse.Namespace) -> None:
    """Compares the number of compiles that two jobs and one job make in the same time."""
    one, two = (
        search(options, "--seed", options.seed, "--jobs", jobs)["compiles"] for jobs in (1, 2)
    )
    print(f"{one} compiles with one job, {two} with two: {two / one:.2f} times")


def endurance(options: argparse.Namespace) -> None:
    """Measures memory early and late in a long campaign, and then describes its findings."""
    start, samples = time.monotonic(), []
    command = fuzz_command(options, options.out, "--seed", options.seed, "--jobs", 1)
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
        each.__name__: each
        for each in (reach, overhead, guidance, focus, scaling, endurance, findings)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--backend", default="aot_eager", help="backends, separated by commas")
    parser.add_argument("--seconds", type=int, default=300)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--files", nargs="+", default=[], help="paths under torch/, for `focus`")
    parser.add_argument(
        "--nnsmith", metavar="PYTHON", help="a Python that has NNSmith and the same PyTorch"
    )
    parser.add_argument("--out", type=Path, default=Path("build/bench/campaign"))
    options = parser.parse_args()
    measures[options.measure](options)


if __name__ == "__main__":
    main()
