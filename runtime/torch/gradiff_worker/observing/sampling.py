"""Picks the elements at which a large tensor is compared, so that a real model fits in memory.

A sample has an even selection of the elements, for statistics of the whole tensor. It also has the
"suspects", where eager and compiled differ most. So tensors that differ anywhere have samples that
differ, and a single wrong element is not lost.
"""

import dataclasses

import torch

from gradiff_worker.observing.tensor_data import dense

_MOST_COMPARED_WHOLE = 1 << 17
_EVEN_ELEMENTS = 1 << 14
_SUSPECTS = 256
# This many elements are examined at once, so that the temporaries stay in the processor's cache.
_CHUNK = 1 << 18


@dataclasses.dataclass
class Sample:
    # Flat indices into `dense(tensor)`. The last `suspects` of them are the suspects.
    indices: torch.Tensor
    suspects: int = 0
    # Eager's values at the indices, and the dtype and shape of the tensor that they come from.
    eager: torch.Tensor | None = None
    tensor_type: tuple[torch.dtype, torch.Size] | None = None


def is_large(tensor: torch.Tensor) -> bool:
    return tensor.numel() > _MOST_COMPARED_WHOLE


def sample_for(tensor: torch.Tensor | None, picked: Sample | None) -> Sample | None:
    """Returns `picked` if it fits the tensor, or else evenly spaced elements of a large tensor."""
    if tensor is None or not is_large(tensor):
        return None
    if picked and picked.tensor_type == (tensor.dtype, tensor.shape):
        return picked
    return Sample(_evenly(tensor.numel() * (1 + tensor.is_complex()), _EVEN_ELEMENTS))


def pick_samples(
    eager: dict[str, torch.Tensor], compiled: dict[str, torch.Tensor]
) -> dict[str, Sample]:
    """Picks a sample for each large tensor that both runs have with the same dtype and shape."""
    return {
        label: _pick(eager[label], tensor)
        for label, tensor in compiled.items()
        if is_large(tensor)
        and label in eager
        and (eager[label].dtype, eager[label].shape) == (tensor.dtype, tensor.shape)
    }


def _pick(eager: torch.Tensor, compiled: torch.Tensor) -> Sample:
    expected, actual = dense(eager).view(-1), dense(compiled).view(-1)
    # An embedding's gradient is nearly all zeros, which would crowd out the elements that count.
    for count in (_EVEN_ELEMENTS, 16 * _EVEN_ELEMENTS):
        candidates = _evenly(len(expected), count)
        nonzero = candidates[(expected[candidates] != 0) | (actual[candidates] != 0)]
        if 2 * len(nonzero) > _EVEN_ELEMENTS:
            break
    even = nonzero[_evenly(len(nonzero), _EVEN_ELEMENTS)] if len(nonzero) else candidates[:1]
    typical = float(expected[even].double().abs().nan_to_num(0, 0).mean())
    suspects = _most_different(expected, actual, typical)
    places = torch.searchsorted(even, suspects).clamp_(max=len(even) - 1)
    indices = torch.cat([even, suspects[even[places] != suspects]])
    return Sample(indices, len(indices) - len(even), expected[indices], (eager.dtype, eager.shape))


def _evenly(size: int, count: int) -> torch.Tensor:
    """Returns up to `count` indices below `size`, one from each of as many equal stretches."""
    if size <= count:
        return torch.arange(size, device="cpu")
    # A fixed stride could keep to a few columns of a matrix, so each index is shifted by a hash.
    stretches = torch.arange(count, device="cpu")
    return stretches * size // count + (stretches * 2654435761 >> 7) % (size // count)


def _most_different(expected: torch.Tensor, actual: torch.Tensor, typical: float) -> torch.Tensor:
    """Returns the indices at which the difference is largest for the size of the element."""
    scores, indices = [], []
    per_chunk = -(-_SUSPECTS * _CHUNK // len(expected))
    for start in range(0, len(expected), _CHUNK):
        left, right = expected[start : start + _CHUNK], actual[start : start + _CHUNK]
        if torch.equal(left.view(torch.uint8), right.view(torch.uint8)):
            continue
        score = _relative_difference(left, right, typical)
        rows = torch.nn.functional.pad(score, (0, -len(score) % per_chunk)).view(per_chunk, -1)
        largest, columns = rows.max(1)
        scores.append(largest)
        indices.append(start + torch.arange(per_chunk, device="cpu") * rows.shape[1] + columns)
    if not scores:
        return torch.empty(0, dtype=torch.int64, device="cpu")
    return torch.cat(indices)[torch.cat(scores) > 0]


def _relative_difference(left: torch.Tensor, right: torch.Tensor, typical: float) -> torch.Tensor:
    if not left.is_floating_point():
        return (left != right).float()
    if left.element_size() < 4:
        left, right = left.float(), right.float()
    score = (left - right).abs_().div_(left.abs().add_(typical or 1))
    if score.sum().isfinite():
        return score
    is_same = (left == right) | (left.isnan() & right.isnan())
    return score.nan_to_num_(torch.inf).masked_fill_(is_same, 0)
