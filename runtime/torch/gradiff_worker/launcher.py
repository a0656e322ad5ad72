"""Forks workers on request, so that a fresh process costs milliseconds and not an import.

A fork cannot use CUDA once its parent has started it. So where a GPU is in use, gradiff tells the
launcher only to import PyTorch, and elsewhere also to compile once with each backend.
"""

import contextlib
import gc
import importlib
import os
import shutil
import signal
import sys
import tempfile
import traceback
from pathlib import Path

from gradiff_worker.backends import cpp_compiler, precompiled_headers
from gradiff_worker.samples import cache
from gradiff_worker.wire import Message, Wire, text

# The launcher overrides these variables, but a script gets the user's values. It may keep files in
# TMPDIR between runs, and its worker is never forked, so it may compile on all cores.
_USERS_VARIABLES = {
    name: os.environ.get(name) for name in ("TMPDIR", "TORCHINDUCTOR_COMPILE_THREADS")
}


class Launcher:
    """Answers gradiff's requests to import PyTorch, to warm it up, and to start and end workers."""

    def __init__(self, wire: Wire) -> None:
        self._wire = wire
        self._workers: set[int] = set()

    def serve(self) -> None:
        handlers = {
            "import": self._import,
            "warm": self._warm,
            "locate_opinfo": cache.locate,
            "spawn": self._spawn,
            "reap": self._reap,
        }
        try:
            while request := self._wire.receive():
                self._wire.send(handlers[request["op"]](request))
        finally:
            for pid in list(self._workers):
                self._reap({"pid": pid})

    def _import(self, request: Message) -> Message:
        # Imports leave little garbage, and looking for it would take a sixth of their time.
        gc.disable()
        try:
            # Some of the compiler's functions run only once, while it is imported or warmed up, so
            # tracing starts before that. Workers inherit the lines that were recorded.
            if request["traces_lines"]:
                from gradiff_worker.compiling.line_coverage import line_coverage

                line_coverage()
            from gradiff_worker.compiling import warm_up

            importlib.import_module("gradiff_worker.worker")
            _use_cache_folder()
            if request["with_compiler"]:
                warm_up.import_compiler()
        except Exception as error:
            return {"error": text(f"{type(error).__name__}: {error}")}
        finally:
            _freeze()
        return {}

    def _warm(self, request: Message) -> Message:
        from gradiff_worker.compiling import warm_up

        gc.disable()
        reply = warm_up.compile_once(request)
        _freeze()
        return reply

    def _spawn(self, request: Message) -> Message:
        (descriptor,) = self._wire.descriptors
        pid = os.fork()
        if pid == 0:
            self._wire.close()
            _become_worker(descriptor, Path(request["folder"]), request["imports"])
        os.close(descriptor)
        self._workers.add(pid)
        return {"pid": pid}

    def _reap(self, request: Message) -> Message:
        pid = request["pid"]
        # The worker's whole process group is killed, to end any C++ compilers that it started.
        for kill in (os.killpg, os.kill):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                kill(pid, signal.SIGKILL)
        self._workers.remove(pid)
        return {"status": os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])}


class _WorkerWire(Wire):
    """A worker's connection to gradiff, which restores the user's variables for a script."""

    def receive(self) -> Message | None:
        request = super().receive()
        if request and request["op"] == "script":
            _set_variables(_USERS_VARIABLES)
        return request


def _set_variables(variables: dict[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    tempfile.tempdir = None


def _use_cache_folder() -> None:
    from gradiff_worker.backends import isa_probes

    precompiled_headers.keep_headers_in_cache()
    isa_probes.remember_probes()


def _freeze() -> None:
    # A garbage collection writes to every object, which would make each fork copy all of the
    # launcher's memory. Frozen objects are left out of collections.
    gc.freeze()
    gc.enable()


def _become_worker(descriptor: int, folder: Path, imports: list[Message]) -> None:
    # Before a worker runs a user's script it patches `os._exit`, so the real one is saved here.
    launcher, hard_exit = os.getppid(), os._exit
    try:
        os.setpgid(0, 0)
        log = os.open(folder / "output", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(folder / "cache")
        os.environ["TRITON_CACHE_DIR"] = str(folder / "cache" / "triton")
        _set_variables({"TMPDIR": str(folder)})
        is_preloaded = "gradiff_worker.compiling.warm_up" in sys.modules
        from gradiff_worker import worker

        if not is_preloaded:
            _use_cache_folder()
        cpp_compiler.watch_compiler()
        # The connection must outlive an exception, or gradiff would kill the worker before it has
        # printed the traceback.
        wire = _WorkerWire(descriptor)
        worker.serve(wire, imports)
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        # If the launcher has died, gradiff may have been killed with it. The worker then removes
        # their temporary folder, because no other process may be left to do so.
        if os.getppid() != launcher:
            shutil.rmtree(folder.parent, ignore_errors=True)
        hard_exit(1)


def main() -> None:
    descriptor, scratch = int(sys.argv[1]), sys.argv[2]
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.path.join(scratch, "cache")
    # TMPDIR is set to gradiff's scratch folder, so that the temporary files of a killed C++
    # compiler are deleted with that folder.
    _set_variables({"TMPDIR": scratch})
    # Inductor compiles in-process, because its pool of compile processes would not survive a fork.
    os.environ["TORCHINDUCTOR_COMPILE_THREADS"] = "1"
    # This makes `torch.cuda.is_available()`, which some imports call, answer without starting CUDA.
    # Forked workers could not use CUDA if the launcher had started it.
    os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
    try:
        Launcher(Wire(descriptor)).serve()
    finally:
        # gradiff normally removes the scratch folder itself, but cannot if it was killed.
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)
