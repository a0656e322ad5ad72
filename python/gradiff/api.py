"""The functions of the Python API.

The call is replayed in this process, by the same code that replays a script's calls for `gradiff
check`. The gradiff binary asks for those replays over a socket and judges them, so there is one
oracle, and the package needs no extension module that would tie it to a Python version.
"""

import json
import os
import socket
import subprocess
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from gradiff.binary import binary_path
from gradiff.result import Result


def check(
    function: Callable[..., Any],
    /,
    *args: Any,
    backend: str | Callable[..., Any] = "inductor",
    kwargs: Mapping[str, Any] | None = None,
    backward: bool = True,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    dynamic: bool | None = None,
    fullgraph: bool = False,
    known: Iterable[str | os.PathLike[str]] = (),
    **more_kwargs: Any,
) -> Result:
    """Calls a function or module eagerly and compiled, and judges the differences.

    The call runs several times, under the autocast and grad mode that are active here. Afterwards
    the model, its gradients, the arguments and the random generators are as they were. Dynamo's
    caches are cleared, so anything that was compiled before is compiled again on its next call.

    Args:
        function: A function or `nn.Module`, not yet compiled.
        args: Its positional arguments. Unknown keyword arguments are passed on to it too.
        backend: A backend's name, or a callable, as for `torch.compile`.
        kwargs: Keyword arguments for `function` whose names this function uses itself.
        backward: Whether to compare gradients. Each result that requires grad then gets a seeded
            random gradient, or 1 if it is a scalar, and the backward pass runs outside autocast.
        mode, options, dynamic, fullgraph: As for `torch.compile`.
        known: JSON files of known causes, as for `gradiff check --known`.
    """
    # PyTorch is imported only here, so that the `gradiff` command starts without it.
    from gradiff_worker.replay.in_process import prepared_call, serve

    if not callable(function):
        raise TypeError(f"expected a function or a module to check, not {type(function).__name__}")
    if isinstance(known, str | os.PathLike):
        known = [known]
    compile_options = {
        "backend": backend,
        "mode": mode,
        "options": None if options is None else dict(options),
        "dynamic": dynamic,
        "fullgraph": fullgraph,
    }
    command = [str(binary_path()), "check-call", *(f"--known={os.fspath(file)}" for file in known)]
    all_kwargs = dict(**(kwargs or {}), **more_kwargs)
    with prepared_call(function, args, all_kwargs, compile_options, backward) as call:
        ours, theirs = socket.socketpair()
        # The binary gets a session of its own, so that Ctrl-C reaches only Python. It ends by
        # itself when the socket closes.
        with ours, theirs:
            oracle = subprocess.Popen(
                command,
                stdin=theirs.fileno(),
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
            theirs.close()
            try:
                serve(call, ours.detach())
            except BaseException:
                oracle.kill()
                raise
            finally:
                report, errors = oracle.communicate()
    if oracle.returncode != 0:
        raise RuntimeError(errors.decode(errors="replace").strip() or "gradiff stopped")
    fields = json.loads(report)
    for warning in fields.get("warnings", ()):
        warnings.warn(warning, RuntimeWarning, stacklevel=2)
    return Result.from_json(fields)


def assert_same(function: Callable[..., Any], /, *args: Any, **options: Any) -> None:
    """Raises AssertionError, with the explanation, unless `check` finds the call healthy.

    It takes the arguments of `check`. A call that could not be judged, or that compiled nothing,
    fails too.
    """
    __tracebackhide__ = True
    result = check(function, *args, **options)
    if not result.ok:
        raise AssertionError(f"gradiff's verdict is {result}")
