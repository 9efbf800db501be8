"""Stopping at a safe point, and how a command ends."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Self

from ..errors import Interrupted, UserError


@contextmanager
def on_signals(handler: Callable[[int], None]) -> Iterator[None]:
    """Ctrl-C and SIGTERM call `handler` with their number. Only the main thread can ask that."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                earlier = signal.signal(number, lambda received, _: handler(received))
                restore.callback(signal.signal, number, earlier)
        yield


class StopRequest(ExitStack):
    """While entered, Ctrl-C and SIGTERM only set `signal`, for the job to act on."""

    signal = 0

    def __enter__(self) -> Self:
        self.enter_context(on_signals(lambda number: setattr(self, "signal", number)))
        return self


def exit_status(*steps: Callable[[], object]) -> int:
    """Runs a command's steps, and reports its end. A signal unwinds it, so that it tidies up."""

    def interrupt(number: int) -> None:
        raise Interrupted("Stopped.", number)

    try:
        with on_signals(interrupt):
            for step in steps:
                step()
    except (UserError, OSError) as error:  # The latter: a full disk, or a read-only folder.
        print(f"error: {error}", file=sys.stderr)
        return 1
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        return stop.exit_status
    return 0


def leave_signals_to_the_parent(_worker: int) -> None:
    """Ctrl-C and job schedulers signal every process, and the parent needs a moment to save."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
