"""One call on a model at a time."""

import functools
import inspect
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Concatenate


class Guard:
    """The running call is known by its frame, which unlike a flag cannot be left set by an interrupt."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.running: FrameType | None = None


def exclusive[M, **P, R](method: Callable[Concatenate[M, P], R]) -> Callable[Concatenate[M, P], R]:
    """Other threads wait for the model's `_guard`. The same thread is refused, as it would see half a request."""

    @functools.wraps(method)
    def guarded(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> R:
        guard: Guard = self._guard
        with guard.lock:
            frame = guard.running and inspect.currentframe()
            while frame is not None:
                if frame is guard.running:
                    raise RuntimeError("the model was used from inside one of its own calls, as by a signal handler")
                frame = frame.f_back
            guard.running = inspect.currentframe()
            try:
                self._settle()
                return method(self, *args, **kwargs)
            finally:
                guard.running = None

    return guarded
