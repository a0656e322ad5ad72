"""Fine-tunes a published model for a few steps, under bfloat16 autocast and torch.compile.

It needs `pip install transformers timm`, and downloads the weights from Hugging Face.
"""

import argparse
from collections.abc import Callable, Iterator
from typing import Any

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
TEXT = (
    "The river had risen overnight, and by morning the lower road was under a foot of brown water. "
    "Nobody in the village was surprised, since it did so in 1987, in 2003 and twice last spring. "
    "The baker moved his flour upstairs, the school stayed shut, and the ferry ran as usual. "
)
# A function from the compiled model to the loss of one batch.
Loss = Callable[[Any], torch.Tensor]


def tokens(name: str, steps: int, rows: int = 4, length: int = 64) -> torch.Tensor:
    from transformers import AutoTokenizer

    ids = torch.tensor(AutoTokenizer.from_pretrained(name)(TEXT).input_ids, device=DEVICE)
    return ids[torch.arange(steps * rows * length) % len(ids)].view(steps, rows, length)


def distilgpt2(steps: int) -> tuple[torch.nn.Module, Iterator[Loss]]:
    from transformers import AutoModelForCausalLM

    def loss_on(ids: torch.Tensor) -> Loss:
        return lambda model: model(input_ids=ids, labels=ids, use_cache=False).loss

    name = "distilbert/distilgpt2"
    return AutoModelForCausalLM.from_pretrained(name), map(loss_on, tokens(name, steps))


def t5_small(steps: int) -> tuple[torch.nn.Module, Iterator[Loss]]:
    from transformers import AutoModelForSeq2SeqLM

    def loss_on(ids: torch.Tensor) -> Loss:
        source, target = ids[:, :40].contiguous(), ids[:, 40:].contiguous()
        return lambda model: model(input_ids=source, labels=target, use_cache=False).loss

    name = "google-t5/t5-small"
    return AutoModelForSeq2SeqLM.from_pretrained(name), map(loss_on, tokens(name, steps))


def resnet18(steps: int) -> tuple[torch.nn.Module, Iterator[Loss]]:
    import timm

    def loss_on(_step: int) -> Loss:
        images = torch.randn(8, 3, 224, 224, device=DEVICE)
        labels = torch.randint(1000, (8,), device=DEVICE)
        return lambda model: torch.nn.functional.cross_entropy(model(images), labels)

    return timm.create_model("resnet18.a1_in1k", pretrained=True), map(loss_on, range(steps))


MODELS = {"distilgpt2": distilgpt2, "t5-small": t5_small, "resnet18": resnet18}


def train(model: torch.nn.Module, losses: Iterator[Loss], steps: int, backend: Any) -> None:
    model.to(DEVICE).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    compiled = torch.compile(model, backend=backend)
    for loss_of in losses:
        with torch.autocast(DEVICE, dtype=torch.bfloat16):
            loss = loss_of(compiled)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
        print(f"loss {loss.item():.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--backend", default="inductor")
    parser.add_argument("--steps", type=int, default=10)
    options = parser.parse_args()
    torch.manual_seed(0)
    train(*MODELS[options.model](options.steps), options.steps, options.backend)


if __name__ == "__main__":
    main()
