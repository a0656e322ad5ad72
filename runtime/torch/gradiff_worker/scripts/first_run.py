"""Gathers the facts about a script that gradiff needs to plan its later runs and experiments."""

import resource

import torch
from torch.utils.hooks import RemovableHandle

from gradiff_worker.compiling.monitor import CompileMonitor
from gradiff_worker.scripts import own_settings, user_code
from gradiff_worker.wire import Message


class FirstRunFacts:
    """Watches the first eager run of a script. It must be created before the script starts."""

    def __init__(self, monitor: CompileMonitor) -> None:
        self.stock_settings: dict[str, str] = {}
        self._monitor = monitor
        self._memory_before = _peak_memory()
        self._hooks_before = RemovableHandle.next_id
        self._own_settings: dict[str, Message] = {}
        self._reads_numbers = False
        self._reads_numbers_in_call = False

    def note_settings(self) -> None:
        """Records each compiler setting that the script has changed so far."""
        for setting in own_settings.changed_from(self.stock_settings):
            self._own_settings.setdefault(setting["name"], setting)

    def note_number_read(self) -> None:
        self._reads_numbers = True
        self._reads_numbers_in_call |= self._monitor.depth > 0

    def summary(self) -> Message:
        return {
            "backends": self._monitor.options.backends_named,
            "compile_options": self._monitor.options.options_named,
            "own_settings": list(self._own_settings.values()),
            "identifiers": sorted(user_code.identifiers()),
            "adds_hooks": RemovableHandle.next_id != self._hooks_before,
            "reads_numbers": self._reads_numbers,
            "reads_numbers_in_call": self._reads_numbers_in_call,
            "uses_gpu": torch.cuda.is_initialized(),
            "memory_bytes": _peak_memory() - self._memory_before,
        }


def _peak_memory() -> int:
    on_gpu = torch.cuda.max_memory_allocated() if torch.cuda.is_initialized() else 0
    return int(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 + on_gpu)
