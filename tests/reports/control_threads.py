"""Two threads call one healthy compiled function, each on its own batches."""

import threading

import torch

torch.manual_seed(0)

weight = torch.randn(16, 16)


@torch.compile(backend="inductor")
def score(x):
    return (x @ weight).tanh().sum(-1)


batches = torch.randn(2, 4, 8, 16)
scores = torch.zeros(2, 4, 8)


def serve(worker):
    for index in range(4):
        scores[worker, index] = score(batches[worker, index])


threads = [threading.Thread(target=serve, args=(worker,)) for worker in range(2)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
