"""Train on shuffled batches with a short last batch, then measure accuracy."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset, random_split

torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"


def train_epoch(model, loader, optimizer):
    model.train()
    total = 0.0
    for x, y in loader:
        x, y = x.to(device), y.to(device)
        loss = F.cross_entropy(model(x), y)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss.item() * len(x)
    return total / len(loader.dataset)


@torch.no_grad()
def evaluate(model, loader):
    model.eval()
    correct = 0
    for x, y in loader:
        correct += (model(x.to(device)).argmax(dim=1).cpu() == y).sum().item()
    return correct / len(loader.dataset)


def main():
    features = torch.randn(34, 10)
    train, valid = random_split(TensorDataset(features, features[:, :3].argmax(dim=1)), [21, 13])
    model = torch.compile(nn.Sequential(nn.Linear(10, 16), nn.ReLU(), nn.Linear(16, 3)).to(device))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, nesterov=True)
    loss = train_epoch(model, DataLoader(train, batch_size=8, shuffle=True), optimizer)
    accuracy = evaluate(model, DataLoader(valid, batch_size=8))
    print(f"train loss {loss:.4f}, validation accuracy {accuracy:.1%}")


if __name__ == "__main__":
    main()
