"""x2.grad is outside the rounding envelope in 3 of 8 elements.
Against float64, x2.grad is off by 2.5e-04 in eager and by 2.9e-03 when compiled (relative to its
norm; float32's epsilon is 1.2e-07). The compiled values have bfloat16 precision where eager's
have float32. At [2, 0], float64 gives 0.23425391, eager 0.23425293 and compiled 0.23535156;
rounding moves it by up to 1.2e-04.
The first backend to show it is aot_eager, which points at AOTAutograd.
gradiff's own eager engine agrees with the eager side.
Cause: backward-autocast-assumption (documented,
https://github.com/pytorch/pytorch/issues/179804). torch.compile traces the backward during the
forward call, under an assumption about the autocast that will be active when backward runs (by
default, the one around the call). Eager uses the one that really is, and here the two differ.
Remedy, tried and seen to work: set torch._functorch.config.backward_pass_autocast = "off"
Found by gradiff with PyTorch 2.14.1+cu130 on cpu. Exits 1 while the divergence is there.
"""
import sys
import torch

@torch.compile(backend="aot_eager")
def f0(p0, p1):
    with torch.autocast("cpu", dtype=torch.float16):
        t0 = p1 @ p0
    return t0

def rand(seed, shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(seed)).double()

def normal(seed, shape):
    return torch.special.ndtri(rand(seed, shape) + 2**-25).float().double()

def run():
    x0 = normal(9, [2, 4]).to(torch.float32)
    x1 = normal(10, [4, 4]).to(torch.float32)
    x2 = normal(11, [4, 2]).to(torch.float32).requires_grad_()
    with torch.autocast("cpu", dtype=torch.bfloat16):
        t1 = f0(x0, x2)
    t1.backward(x1)
    return {"x2.grad": x2.grad}

with torch.compiler.set_stance("force_eager"):
    eager = run()["x2.grad"]
compiled = run()["x2.grad"]
eager, compiled = eager[2, 0].item(), compiled[2, 0].item()
print(f"x2.grad[2, 0]: eager {eager}, compiled {compiled}")
sys.exit(not abs(compiled - eager) <= 0.000369)  # rounding stays within this
