"""Times how soon campaigns find the faults that are planted in the example backend and ops.

Usage: planted_in_users_code.py [SEED]. The findings measure gradiff, and are not bugs in PyTorch.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from common import GRADIFF

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
SEED = sys.argv[1] if sys.argv[1:] else "1"
BACKEND = ["--backend", "my_backend", "--ops", "add,sub,mul,div,gelu,relu,tanh,sum,amax,mm"]


def campaign(example: str, options: list[str], faults: str) -> None:
    with tempfile.TemporaryDirectory() as out:
        command = [GRADIFF, "fuzz", "--import", str(EXAMPLES / f"{example}.py"), *options]
        command += ["--json", "--jobs", "1", "--time", "120", "--seed", SEED, "--out", out]
        environment = os.environ | {f"{example.upper()}_FAULTS": faults}
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=True
        )
    report = json.loads(result.stdout)
    seconds = {name: when for when, name in re.findall(r"(\d+) s: found (\w+)", result.stderr)}
    blamed = [each for each in report["findings"] if each["stage"] in ("backend", "custom_op")]
    print(
        f"{example}, {faults or 'healthy'}: {report['programs']} programs, {len(blamed)} blame it"
    )
    for each in blamed:
        print(f"  after {seconds[each['id']]} s, {each['op_count']} ops: {each['title']}")


if __name__ == "__main__":
    for planted in ("gelu,alpha,ties", ""):
        campaign("my_backend", BACKEND, planted)
    for planted in ("strides,write,ties", ""):
        campaign("my_ops", [], planted)
