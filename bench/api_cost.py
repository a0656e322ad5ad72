"""Measures what a later call of `gradiff.check` in one process costs beyond its compile.

Usage: api_cost.py [BACKEND], with a Python that has gradiff's wheel installed.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch

import gradiff


def swiglu(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    gate, value = torch.nn.functional.linear(x, weight).chunk(2, -1)
    return torch.nn.functional.silu(gate) * value


def seconds_for(work: Callable[..., Any], *arguments: Any) -> float:
    start = time.monotonic()
    work(*arguments)
    return time.monotonic() - start


def main() -> None:
    backend = sys.argv[1] if sys.argv[1:] else "inductor"
    inputs = [torch.randn(rows, 64, requires_grad=True) for rows in (8, 128)]

    def check() -> None:
        with torch.autocast("cpu", dtype=torch.bfloat16):
            gradiff.assert_same(swiglu, *inputs, backend=backend)

    def compile_and_run() -> None:
        torch._dynamo.reset()
        with torch.autocast("cpu", dtype=torch.bfloat16):
            result = torch.compile(swiglu, backend=backend)(*inputs)
        result.sum().backward()

    print(f"the first check: {seconds_for(check):.2f} s")
    compile_and_run()
    for _ in range(3):
        own, checked = seconds_for(compile_and_run), seconds_for(check)
        print(f"compiling: {own:.2f} s; checking: {checked:.2f} s, or {checked - own:.2f} s more")


if __name__ == "__main__":
    main()
