"""Scores gradiff's oracle and the usual tolerance checks on the cases that oracle_cases wrote.

Usage: score_oracle.py CASES.jsonl [--alarms DIR]
"""

import argparse
import collections
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch._dynamo.utils import same

Case = dict[str, Any]
Triple = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def is_close(eager: torch.Tensor, compiled: torch.Tensor, **tolerances: float) -> bool:
    try:
        torch.testing.assert_close(compiled, eager, equal_nan=True, **tolerances)
    except AssertionError:
        return False
    return True


TOLERANCE_CHECKS: dict[str, Callable[[torch.Tensor, torch.Tensor, torch.Tensor], bool]] = {
    "`assert_close`": lambda eager, compiled, _: is_close(eager, compiled),
    "rtol 1e-2, atol 1e-3": lambda eager, compiled, _: is_close(
        eager, compiled, rtol=1e-2, atol=1e-3
    ),
    "`same` with float64": lambda eager, compiled, truth: same(
        eager, compiled, truth, equal_nan=True
    ),
}
RULES = [*TOLERANCE_CHECKS, "gradiff"]


def decode(tensor: dict[str, str]) -> Triple:
    def read(field: str, dtype: torch.dtype) -> torch.Tensor:
        return torch.frombuffer(bytearray.fromhex(tensor[field]), dtype=dtype)

    dtype = getattr(torch, tensor["dtype"])
    eager = read("eager", dtype)
    # If the float64 run failed, eager's values stand in as the reference.
    truth = read("truth", torch.float64) if tensor["truth"] else eager.double()
    return eager, read("compiled", dtype), truth


def alarms(case: Case) -> list[str]:
    triples = [decode(tensor) for tensor in case["tensors"]]
    raised = [
        name for name, accepts in TOLERANCE_CHECKS.items() if not all(accepts(*t) for t in triples)
    ]
    return [*raised, "gradiff"] if case["verdict"] == "diverge" else raised


def print_table(
    cases: collections.Counter[str], caught: collections.Counter[tuple[str, str]]
) -> None:
    faults = sorted(set(cases) - {"none"})
    print(f"| rule | alarms in {cases['none']} | {' | '.join(faults)} | mean |")
    print("|---" * (len(faults) + 3) + "|")
    for rule in RULES:
        rates = [100 * caught[fault, rule] / cases[fault] for fault in faults]
        cells = [f"{rate:.1f}" for rate in [*rates, sum(rates) / len(rates)]]
        print(f"| {rule} | {caught['none', rule]} | {' | '.join(cells)} |")
    print(f"| cases | | {' | '.join(str(cases[fault]) for fault in faults)} | |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", type=argparse.FileType())
    parser.add_argument("--alarms", type=Path, help="save the programs on which gradiff alarms")
    options = parser.parse_args()
    logging.disable()

    cases: collections.Counter[str] = collections.Counter()
    caught: collections.Counter[tuple[str, str]] = collections.Counter()
    verdicts: collections.Counter[str] = collections.Counter()
    for line in options.cases:
        case = json.loads(line)
        fault = case["fault"]
        if fault == "none":
            verdicts[case["verdict"]] += 1
        if case["verdict"] == "agree":
            continue
        cases[fault] += 1
        caught.update((fault, rule) for rule in alarms(case))
        if options.alarms and fault == "none" and case["verdict"] == "diverge":
            options.alarms.mkdir(parents=True, exist_ok=True)
            path = options.alarms / f"{verdicts.total():05}.prog"
            path.write_text(f"# {case['reason']}\n{case['program']}")

    print(f"{verdicts.total()} cases as they ran: {dict(verdicts.most_common())}\n")
    print_table(cases, caught)


if __name__ == "__main__":
    main()
