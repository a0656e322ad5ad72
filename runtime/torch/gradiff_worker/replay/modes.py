"""Captures the modes under which code ran, such as autocast, so that a replay can use the same."""

import contextlib
import dataclasses
from collections.abc import Iterator

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel


@dataclasses.dataclass(frozen=True)
class Modes:
    grad: bool
    inference: bool
    # For each device type: its name, whether autocast is on, and autocast's dtype.
    autocast: tuple[tuple[str, bool, torch.dtype], ...]
    caches_casts: bool
    # The kernels that `sdpa_kernel` allows for attention.
    attention: tuple[SDPBackend, ...] = ()

    @classmethod
    def current(cls) -> "Modes":
        return cls(
            torch.is_grad_enabled(),
            torch.is_inference_mode_enabled(),
            tuple(
                (device, torch.is_autocast_enabled(device), torch.get_autocast_dtype(device))
                for device in ("cpu", "cuda")
            ),
            torch.is_autocast_cache_enabled(),
            tuple(torch.nn.attention._cur_sdpa_kernel_backends()),
        )

    def without_autocast(self) -> "Modes":
        off = tuple((device, False, dtype) for device, _, dtype in self.autocast)
        return dataclasses.replace(self, autocast=off)

    def autocast_dtype(self) -> torch.dtype | None:
        return next((dtype for _, enabled, dtype in self.autocast if enabled), None)

    @contextlib.contextmanager
    def applied(self) -> Iterator[None]:
        with contextlib.ExitStack() as stack:
            if self.inference != torch.is_inference_mode_enabled():
                stack.enter_context(torch.inference_mode(self.inference))
            stack.enter_context(torch.set_grad_enabled(self.grad))
            stack.enter_context(sdpa_kernel(list(self.attention)))
            for device, enabled, dtype in self.autocast:
                stack.enter_context(torch.autocast(device, dtype, enabled, self.caches_casts))
            # Autocast keeps its casts of weights until the outermost context ends, and that may be
            # the user's. A replay must neither use those casts nor leave its own.
            torch.clear_autocast_cache()
            stack.callback(torch.clear_autocast_cache)
            yield
