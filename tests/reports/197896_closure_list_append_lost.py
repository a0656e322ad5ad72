"""A method of an object built inside the compiled call fails to append to a captured list."""

import torch

torch.manual_seed(0)


def build():
    widths = []

    class Recorder:
        def note(self, tensor):
            widths.append(tensor.shape[-1])

    @torch.compile(backend="eager", fullgraph=True)
    def double(x):
        Recorder().note(x)
        return x * 2

    return double, widths


double, widths = build()
for _ in range(3):
    y = double(torch.randn(2, 5))
print(widths)
