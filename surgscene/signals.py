"""Stopping at a safe point."""

import signal
import threading
from typing import Any, Self


class StopRequest:
    """While entered, Ctrl-C and SIGTERM only set `signal`, for the job to act on."""

    def __init__(self) -> None:
        self.signal = 0
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():
            self._handlers = {
                s: signal.signal(s, self._note) for s in (signal.SIGINT, signal.SIGTERM)
            }
        return self

    def _note(self, number: int, _frame: object) -> None:
        self.signal = number

    def __exit__(self, *_: object) -> None:
        for number, handler in self._handlers.items():
            signal.signal(number, handler)


def leave_signals_to_the_parent(_worker: int) -> None:
    """Ctrl-C and job schedulers signal every process, and the parent needs a moment to save."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
