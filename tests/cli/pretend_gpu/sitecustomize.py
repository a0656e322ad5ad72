"""Makes gradiff take its GPU path on a machine without one, and logs to $PRETEND_GPU_LOG.

In the launcher, PyTorch sees a GPU, and any attempt to start CUDA is logged. A forked worker tells
gradiff that it has a GPU but cannot use one, so compiling for the GPU fails there as it would with
a broken toolchain.
"""

import importlib.machinery
import os
import sys


def log(event):
    with open(os.environ["PRETEND_GPU_LOG"], "a") as file:
        file.write(event + "\n")


def after_torch(torch):
    log("imported torch")
    first_process = os.getpid()

    def count_through_nvml():
        return int(os.getpid() == first_process)

    def start_cuda():
        log("started CUDA" if os.getpid() == first_process else "asked for CUDA in a worker")
        return 0

    torch.cuda._device_count_nvml = count_through_nvml
    torch._C._cuda_getDeviceCount = torch._C._cuda_init = start_cuda


def after_environment(environment):
    environment._gpu_name = lambda: "a pretended GPU"


class Hooks:
    def find_spec(self, name, path, target=None):
        hook = {"torch": after_torch, "gradiff_worker.environment": after_environment}.get(name)
        spec = importlib.machinery.PathFinder.find_spec(name, path) if hook else None
        if spec:
            run = spec.loader.exec_module
            spec.loader.exec_module = lambda module: (run(module), hook(module))
        return spec


sys.meta_path.insert(0, Hooks())
