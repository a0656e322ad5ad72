"""Checks dtypes under CUDA's autocast without a GPU, on fake tensors: cuda_policy.py CASES.json.

Each case has a lifted `source` that needs no gradient, and the `dtypes` to expect.
"""

import contextlib
import json
import sys
from pathlib import Path

import torch
from torch._subclasses.fake_tensor import FakeTensorMode


@contextlib.contextmanager
def autocast(device, dtype):
    """`torch.autocast` would switch itself off for want of a GPU."""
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
