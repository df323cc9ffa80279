"""Let Ctrl-C end compiled code, which Python's signal handler cannot enter.

Long kernels run in a thread and watch a flag, which the waiting thread sets.
"""

import threading
from collections.abc import Callable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any

import numpy as np

from skot._core.arrays import Ints

_FLAG: ContextVar[Ints] = ContextVar("skot_stop")
_LONG = 10**9  # steps of a kernel's inner loop, at most; fewer end within a second


def stop_flag() -> Ints:
    """Return the flag of the parallel call in progress, or else a new one."""
    stop = _FLAG.get(None)
    return np.zeros(1, np.int64) if stop is None else stop


def under_flag[T](stop: Ints, work: Callable[..., T], *arguments: Any) -> T:
    """Do one task of a parallel call, which ends early once ``stop`` is set."""
    token = _FLAG.set(stop)
    try:
        return work(*arguments)
    finally:
        _FLAG.reset(token)


def check_stop() -> None:
    """End a task whose parallel call was interrupted."""
    if stop_flag()[0]:
        raise CancelledError


def run_stoppably[T](work: Callable[[], T], stop: Ints, steps: int) -> T:
    """Run work that watches ``stop``. If it was stopped, its results are never used."""
    if steps < _LONG or threading.current_thread() is not threading.main_thread():
        result = work()
    else:
        with ThreadPoolExecutor(1) as thread:
            try:
                result = thread.submit(under_flag, stop, work).result()
            except BaseException:
                stop[0] = 1
                raise
    check_stop()
    return result


def run_in_background[T](work: Callable[[], T]) -> T:
    """Wait for foreign code that cannot be stopped. Ctrl-C abandons it."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()
