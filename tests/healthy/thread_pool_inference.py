"""Serve a compiled classifier from a pool of threads."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import torch
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


class Service:
    def __init__(self, model):
        self.model = torch.compile(model.to(device).eval())
        self.lock = threading.Lock()
        self.latencies = []

    def predict(self, features):
        start = time.perf_counter()
        with torch.inference_mode():
            confidence, label = self.model(features.to(device)).max(dim=-1)
        response = {"labels": label.tolist(), "confidence": confidence.mean().item()}
        with self.lock:
            self.latencies.append(time.perf_counter() - start)
        return response


def main():
    model = nn.Sequential(nn.Linear(12, 24), nn.ReLU(), nn.Linear(24, 5), nn.Softmax(dim=-1))
    service = Service(model)
    service.predict(torch.zeros(4, 12))  # Compile before the first request arrives.
    service.latencies.clear()

    requests = {f"request-{i}": torch.randn(4, 12) for i in range(4)}
    with ThreadPoolExecutor(max_workers=2) as pool:
        futures = {pool.submit(service.predict, batch): name for name, batch in requests.items()}
        for future in as_completed(futures):
            print(futures[future], future.result())
    print(f"slowest of {len(service.latencies)}: {1000 * max(service.latencies):.1f} ms")


if __name__ == "__main__":
    main()
