"""The error that commands show as one message, with no traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class UserError(Exception):
    """Something that the user can put right. The message names the cause."""

    exit_status = 1


class Interrupted(UserError):
    """A job stopped by a signal, after it put its work in safety."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def require_detectron2() -> None:
    if find_spec("detectron2") is None:
        raise UserError(
            "Detectron2 is not installed: run `make env` in the surgscene checkout, or "
            "`pip install --no-build-isolation "
            "git+https://github.com/facebookresearch/detectron2.git`."
        )


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the choices nearest to a mistyped name."""
    choices = sorted(choices)
    close = get_close_matches(name, choices, n=3)
    return (
        f"Did you mean {' or '.join(close)}?" if close else f"Choose from: {abridge(choices, 40)}."
    )


def abridge(names: Iterable[object], limit: int = 5) -> str:
    shown = [str(name) for name in names]
    rest = f" and {len(shown) - limit} more" if len(shown) > limit else ""
    return ", ".join(shown[:limit]) + rest
