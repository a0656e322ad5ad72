"""Checks the dtypes that gradiff predicts under CUDA's autocast, on fake tensors without a GPU.

Usage: cuda_policy.py CASES.json

Each case in the file has the Python `source` of a program that needs no gradients, and the `dtypes`
that its tensors should have.
"""

import contextlib
import json
import sys
from pathlib import Path

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


@contextlib.contextmanager
def autocast(device, dtype):
    """Replaces `torch.autocast`, which would disable itself on a machine without a GPU."""
    torch.set_autocast_enabled(device, True)
    torch.set_autocast_dtype(device, dtype)
    try:
        yield
    finally:
        torch.set_autocast_enabled(device, False)


def main():
    torch.autocast = autocast
    torch.cuda.synchronize = lambda: None
    wrong = 0
    for case in json.loads(Path(sys.argv[1]).read_text()):
        program = {}
        with FakeTensorMode():
            exec(case["source"], program)
        dtypes = {name: str(program["results"][name].dtype) for name in case["dtypes"]}
        if dtypes != case["dtypes"]:
            print(f"PyTorch has {dtypes}, and native {case['dtypes']}:\n{case['source']}")
            wrong += 1
    sys.exit(wrong > 0)


if __name__ == "__main__":
    main()
