"""Records the arguments that callers give `torch.compile`, and overrides them on request."""

import dataclasses
import reprlib
from typing import Any

from gradiff_worker.backends.records import TORCH_DEFAULT, as_argument, backend_named
from gradiff_worker.wire import text


@dataclasses.dataclass
class CompileOptions:
    # Unless empty, `backend` and `mode` replace the values that a caller passes.
    backend: str = ""
    mode: str = ""
    # The arguments to remove from each call of `torch.compile`. Each is "mode", "dynamic" or a key
    # of its `options` dict.
    dropped: list[str] = dataclasses.field(default_factory=list)
    # The backend of each `torch.compile` so far. A backend that is a function appears as "".
    backends_named: list[str] = dataclasses.field(default_factory=list)
    # Maps "mode", "dynamic" and each key of `options` to the value, as text, that a call of
    # `torch.compile` last passed for it.
    options_named: dict[str, str] = dataclasses.field(default_factory=dict)

    def overridden(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Returns a `torch.compile` call's keyword arguments with gradiff's overrides applied."""
        options = arguments.get("options") or {}
        named = {key: arguments.get(key) for key in ("mode", "dynamic")} | options
        self.options_named |= {k: text(reprlib.repr(v)) for k, v in named.items() if v is not None}
        result = {key: value for key, value in arguments.items() if key not in self.dropped}
        if options:
            result["options"] = {k: v for k, v in options.items() if k not in self.dropped} or None
        if self.mode:
            result.update(mode=self.mode, options=None)
        if self.backend:
            result["backend"] = as_argument(self.backend)
            if not backend_named(self.backend).takes_inductor_options:
                result.update(mode=None, options=None)
        return result

    def note_backend(self, arguments: dict[str, Any]) -> None:
        backend = arguments.get("backend") or TORCH_DEFAULT.name
        backend = self.backend or backend
        self.backends_named.append(backend if isinstance(backend, str) else "")

    def names_own_backend(self) -> bool:
        """Whether any `torch.compile` so far has used a backend that is not part of PyTorch."""
        return not all(backend_named(name).is_pytorchs for name in self.backends_named)
