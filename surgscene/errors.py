"""The error that commands show as one message, with no traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class UserError(Exception):
    """Something that the user can put right. The message names the cause."""

    def __str__(self) -> str:
        return without_secrets(super().__str__())


class Interrupted(BaseException):
    """A signal stopped the job. As with Ctrl-C, no handler of errors catches this."""

    def __init__(self, message: str, signal_number: int) -> None:
        super().__init__(message)
        self.exit_status = 128 + signal_number


def without_secrets(text: str) -> str:
    """Hides the login and the query of each URL, also of one that was mistyped or made a path."""
    text = re.sub(r"(\w{2}:/+)[^\s/]*:\S*@|(\w{2}:/+)[^\s/]*@", r"\1\2***@", text)
    text = re.sub(r"(?<!\S)[^\s:/]+:[^\s/\\]+@", "***@", text)
    return re.sub(r"(\w{2}:/[^\s?]*\?)\S+", r"\1***", text)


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
