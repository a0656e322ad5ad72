"""Iterate personalised PageRank to convergence with torch.while_loop."""

import torch
import torch.nn.functional as F

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
NODES, DAMPING, TOLERANCE, MAX_ITERATIONS = 12, 0.85, 1e-4, 50


@torch.compile(fullgraph=True)
def pagerank(transition, restart):
    def not_converged(iteration, rank, change):
        return (iteration < MAX_ITERATIONS) & (change > TOLERANCE)

    def iterate(iteration, rank, change):
        updated = DAMPING * (transition @ rank) + (1 - DAMPING) * restart
        return iteration + 1, updated, (updated - rank).abs().sum()

    iteration = torch.zeros((), dtype=torch.int64, device=restart.device)
    state = (iteration, torch.full_like(restart, 1 / NODES), restart.new_ones(()))
    return torch.while_loop(not_converged, iterate, state)


edges = (torch.rand(NODES, NODES, device=device) < 0.3).float() + torch.eye(NODES, device=device)
transition = F.normalize(edges, p=1, dim=0)

neighbours = {}
for source in (0, 4, 7):
    restart = torch.zeros(NODES, device=device)
    restart[source] = 1.0
    iterations, rank, change = pagerank(transition, restart)
    neighbours[source] = rank.topk(3).indices.tolist()
    print(f"node {source}: {iterations.item()} iterations, last change {change.item():.1e}")
print(neighbours)
