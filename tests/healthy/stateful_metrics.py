"""Track counters and metrics from inside a compiled training step."""

import time
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


@dataclass
class StepOutput:
    loss: torch.Tensor
    metrics: dict
    phase: str


class Trainer:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 3)).to(device)
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=0.1)
        self.global_step = 0
        self.counts = {"samples": 0}
        self.losses = []

    @torch.compile
    def training_step(self, x, y):
        logits = self.model(x)
        loss = F.cross_entropy(logits, y)
        accuracy = (logits.argmax(dim=1) == y).float().mean()
        self.global_step += 1
        self.counts["samples"] += len(x)
        self.losses.append(loss.detach())
        metrics = {"loss": loss.item(), "accuracy": accuracy.item()}
        return StepOutput(loss, metrics, "train" if self.model.training else "eval")

    def fit(self, batches):
        for x, y in batches:
            start = time.perf_counter()
            output = self.training_step(x.to(device), y.to(device))
            output.loss.backward()
            self.optimizer.step()
            self.optimizer.zero_grad()
            output.metrics["seconds"] = time.perf_counter() - start
            print(f"[{output.phase}] step {self.global_step}: {output.metrics}")


trainer = Trainer()
trainer.fit([(torch.randn(6, 8), torch.randint(3, (6,))) for _ in range(3)])
print(f"mean loss {torch.stack(trainer.losses).mean().item():.4f}, {trainer.counts}")
