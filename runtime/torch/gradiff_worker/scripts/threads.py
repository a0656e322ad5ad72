"""Makes a script's threads take their steps one at a time, in the same order in every run.

A step is a compiled call or a backward pass.

A thread continues only when all the others are blocked or are waiting for their own turn. The order
therefore follows from the script, and not from how long each step takes, which compiling changes.
"""

import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

_POLL_SECONDS = 0.004
# Before a compiled call, a script's thread waits for the other threads to block. A thread that
# stays busy for longer than this may be in a spin loop, and is never waited for again.
_LONGEST_BUSY_SECONDS = 10
# After `Thread.start`, `submit` or `Queue.put`, the caller waits for the other threads to block.
# That is slow, so it is skipped after this many such calls with no compiled call or backward pass.
_MOST_IDLE_HANDOVERS = 100


@dataclasses.dataclass
class _Thread:
    number: int
    native_id: int = 0
    clock: int = 0
    # The thread's place among the threads that the scheduler is holding back, where the lowest goes
    # first. It is None while the thread is not held back.
    rank: tuple[int, int] | None = None
    is_ignored: bool = False

    def attach(self) -> None:
        self.clock = time.pthread_getcpuclockid(threading.get_ident())
        self.native_id = threading.get_native_id()

    def activity(self) -> tuple[bool, float]:
        """Returns whether the thread is runnable, and the CPU time that it has used."""
        try:
            status = Path(f"/proc/self/task/{self.native_id}/stat").read_text()
            return status.rpartition(") ")[2][0] in "RD", time.clock_gettime(self.clock)
        except OSError:  # The thread has not begun, or has just ended.
            return True, 0


class ThreadScheduler:
    """Lets a script's threads make compiled calls and backward passes only one at a time.

    It patches `threading` for the life of the process. It keeps in `others` the ids of the script's
    threads that are not inside such a call or pass. Each thread that the script starts runs inside
    the context that `around_thread` returns.
    """

    def __init__(
        self, others: set[int], around_thread: Callable[[], contextlib.AbstractContextManager[Any]]
    ) -> None:
        # The first exception that ended any of the script's threads.
        self.first_error: Exception | None = None
        self._others = others
        self._idle_handovers = 0
        self._around_thread = around_thread
        self._process = os.getpid()
        self._numbers = itertools.count(1)
        self._pauses = itertools.count()
        self._threads = {threading.current_thread(): _Thread(0)}
        self._threads[threading.current_thread()].attach()
        others.add(threading.get_ident())
        self._stepping = threading.RLock()
        self._is_stepping = False
        self._patch(threading.Thread, "start", self._schedule_new_thread)
        self._patch(concurrent.futures.ThreadPoolExecutor, "submit")
        self._patch(queue.Queue, "put")

    def thread_number(self) -> int:
        """Returns this thread's number. The main thread is 0, and others count up as they start."""
        own = self._threads.get(threading.current_thread())
        return own.number if own else 0

    @contextlib.contextmanager
    def turn(self) -> Iterator[None]:
        """Waits until this thread may run a compiled call or a backward pass.

        No other thread can start one until the context ends.
        """
        own = self._threads.get(threading.current_thread())
        if own and threading.get_ident() in self._others:
            self._wait(own, (0, own.number))
        with self._stepping:
            self._is_stepping, self._idle_handovers = True, 0
            self._others.discard(threading.get_ident())
            if own:
                own.rank = None
            try:
                yield
            finally:
                self._is_stepping = False
                if own:
                    self._others.add(threading.get_ident())

    def _patch(self, owner: type, name: str, before: Callable[[Any], None] | None = None) -> None:
        """Patches a method that hands work to another thread, such as `Queue.put`.

        After the patched method has done its work, the caller waits until the other threads block.
        """
        method = getattr(owner, name)

        @functools.wraps(method)
        def patched(target: Any, /, *args: Any, **kwargs: Any) -> Any:
            own = self._threads.get(threading.current_thread())
            # Only calls from the script's own code are scheduled. A thread that is started during a
            # compiled call or a backward pass, for instance by the compiler, runs freely.
            is_scripts = threading.get_ident() in self._others and os.getpid() == self._process
            if is_scripts and before:
                before(target)
            result = method(target, *args, **kwargs)
            if is_scripts and own and self._idle_handovers < _MOST_IDLE_HANDOVERS:
                self._idle_handovers += 1
                # After `Queue.put`, the caller does not wait for another thread's compiled call or
                # backward pass to end, because that thread may need the caller's next `put` to
                # finish.
                self._wait(own, (1, -next(self._pauses)), outlasts_steps=name != "put")
                own.rank = None
            return result

        setattr(owner, name, patched)

    def _schedule_new_thread(self, thread: Any) -> None:
        own, run = _Thread(next(self._numbers)), thread.run

        def run_in_turns() -> None:
            own.attach()
            self._others.add(threading.get_ident())
            try:
                with self._around_thread():
                    run()
            except Exception as error:
                self.first_error = self.first_error or error
                raise
            finally:
                self._others.discard(threading.get_ident())
                del self._threads[thread]

        if thread.ident is None:
            thread.run = run_in_turns
            self._threads[thread] = own

    def _wait(self, own: _Thread, rank: tuple[int, int], outlasts_steps: bool = True) -> None:
        own.rank = rank
        busy_since = time.monotonic()
        while rest := [t for t in list(self._threads.values()) if t is not own]:
            if self._is_stepping and not outlasts_steps:
                return
            running = [t for t in rest if t.rank is None and not t.is_ignored]
            before = [t.activity() for t in running]
            time.sleep(_POLL_SECONDS)
            if self._is_stepping or any(t.rank and t.rank < rank for t in rest):
                busy_since = time.monotonic()
                continue
            busy = [
                t for t, old in zip(running, before, strict=True) if _is_busy(old, t.activity())
            ]
            is_settled = all(t.rank or t.is_ignored or t in running for t in rest)
            if is_settled and not busy:
                return
            for each in busy if time.monotonic() - busy_since > _LONGEST_BUSY_SECONDS else []:
                each.is_ignored = True


def _is_busy(before: tuple[bool, float], after: tuple[bool, float]) -> bool:
    return before[0] or after[0] or after[1] - before[1] > _POLL_SECONDS / 10
