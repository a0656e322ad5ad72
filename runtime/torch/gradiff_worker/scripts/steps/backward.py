"""Reports the gradients from each `backward()` and `autograd.grad()` that a script runs."""

import contextlib
from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.eval_frame import skip_code

from gradiff_worker.compiling.monitor import CompileMonitor
from gradiff_worker.scripts.steps.captures import Captures
from gradiff_worker.scripts.steps.effects import Item, keeps_grad
from gradiff_worker.scripts.steps.reachable import reachable_from, without_transforms
from gradiff_worker.scripts.steps.recorder import StepRecorder
from gradiff_worker.scripts.steps.variables import ScriptVariables


class BackwardWatcher:
    """Reports the gradients that each backward pass computes."""

    def __init__(
        self,
        recorder: StepRecorder,
        monitor: CompileMonitor,
        variables: ScriptVariables,
        captures: Captures | None,
    ) -> None:
        self._captures = captures
        self._recorder = recorder
        self._monitor = monitor
        self._variables = variables

    def install(self) -> None:
        """Patches autograd for the life of the process."""
        # Dynamo traces into `backward` and `grad` and would trace a wrapper around them too. So the
        # patch goes on the private function that both of them call.
        run_engine = torch.autograd._engine_run_backward

        def run_backward(*args: Any, **kwargs: Any) -> Any:
            if self._monitor.is_inside_step():
                self._recorder.backward_autocasts.add(_autocast_state())
                return run_engine(*args, **kwargs)
            return self._on_backward(lambda: run_engine(*args, **kwargs), kwargs["accumulate_grad"])

        skip_code(run_backward.__code__)
        torch.autograd._engine_run_backward = run_backward

    def _on_backward(self, run: Callable[[], Any], accumulates: bool) -> Any:
        recorder, monitor = self._recorder, self._monitor
        with recorder.step("the backward" if accumulates else "autograd.grad", "pass") as step:
            recorder.backward_autocasts.add(_autocast_state())
            graphs_before = monitor.graphs_run
            monitor.depth += 1
            capturing = self._captures and self._captures.around_backward(recorder.steps_done)
            try:
                with capturing or contextlib.nullcontext():
                    result = recorder.run(run, step)
            finally:
                monitor.depth -= 1
            # A backward pass that ran a graph of compiled autograd counts as a compiled call.
            monitor.calls += monitor.graphs_run != graphs_before
            with recorder.hidden_from_script():
                recorder.report(step, self._accumulated() if accumulates else _returned(result))
            self._variables.drop_arguments()
            return result

    def _accumulated(self) -> list[Item]:
        return [
            Item(f"{name}.grad", tensor.grad, "gradient", is_restored=True)
            for name, tensor in reachable_from(self._variables.current()).tensors.items()
            if keeps_grad(tensor)
        ]


def _returned(gradients: tuple[torch.Tensor | None, ...]) -> list[Item]:
    return [
        Item(
            f"gradient {index} from autograd.grad",
            None if gradient is None else without_transforms(gradient),
            "gradient",
            is_restored=gradient is not None and not gradient.requires_grad,
        )
        for index, gradient in enumerate(gradients)
    ]


def _autocast_state() -> str:
    for device in ("cuda", "cpu"):
        if torch.is_autocast_enabled(device):
            return f"{device} {torch.get_autocast_dtype(device)}"
    return "off"
