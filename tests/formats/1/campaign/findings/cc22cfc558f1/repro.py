"""only the compiled run raises AssertionError: Global autocast(cpu)_enabled autocast_cache_enabled
state changed while dynamo tracing, please report a bug.
The first backend to show it is eager, which points at Dynamo's tracing.
gradiff's own eager engine agrees with the eager side.
Found by gradiff with PyTorch 2.14.1+cu130 on cpu. Exits 1 while the divergence is there.
"""
import torch

@torch.compile(backend="aot_eager")
def f0(p0):
    with torch.autocast("cpu", dtype=torch.float16, cache_enabled=False):
        _mode0 = torch.amp.autocast_mode._enter_autocast("cpu", None, False, None)
        t0 = p0.clone()
        torch.amp.autocast_mode._exit_autocast(_mode0)
    return t0

def run():
    x0 = torch.tensor([0.2, 0.1], dtype=torch.float64).view([2]).to(torch.float32)
    t1 = f0(x0)
    return {}

with torch.compiler.set_stance("force_eager"):
    run()
print("eager is fine", flush=True)
run()
