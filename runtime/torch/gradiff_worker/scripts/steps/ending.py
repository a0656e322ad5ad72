"""Reports the tensors that a script's globals still hold when the script ends."""

from gradiff_worker.observing import gpu
from gradiff_worker.scripts.steps.effects import Item, keeps_grad
from gradiff_worker.scripts.steps.reachable import DATA_SET_BYTES, reachable_from
from gradiff_worker.scripts.steps.recorder import Step, StepRecorder
from gradiff_worker.scripts.steps.variables import global_variables
from gradiff_worker.wire import Message


def report_end(recorder: StepRecorder, failure: Message | None) -> None:
    """Reports the script's final tensors, and `failure` if an exception ended the script."""
    step = Step({"label": "the end of the script"}, " at the end")
    if failure:
        step.message["failure"] = failure
    with recorder.scheduler.turn(), recorder.hidden_from_script():
        recorder.report(step, _leftovers())


def _leftovers() -> list[Item]:
    found = reachable_from([] if gpu.is_broken() else global_variables())
    named = {
        name: tensor
        for name, tensor in found.tensors.items()
        if name not in found.arrays and tensor.numel() * tensor.element_size() <= DATA_SET_BYTES
    }
    gradients = {f"{name}.grad": t.grad for name, t in named.items() if keeps_grad(t)}
    return [
        Item(name, tensor, "leftover")
        for name, tensor in (named | gradients).items()
        if tensor is None or not (gpu.is_overwritten(tensor) or gpu.is_replayed_output(tensor))
    ]
