"""A run's log: to standard error and to log.txt."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from detectron2.utils import comm

from ..errors import UserError, without_secrets


class _WithoutSecrets(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return without_secrets(super().format(record))


def _not_a_handled_error(record: logging.LogRecord) -> bool:
    """Detectron2's loop logs the traceback of whatever passes through it."""
    return not (record.exc_info and isinstance(record.exc_info[1], UserError | OSError))


@contextmanager
def logging_to(folder: Path | None) -> Iterator[None]:
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    if folder and comm.is_main_process():
        folder.mkdir(parents=True, exist_ok=True)
        handlers.append(logging.FileHandler(folder / "log.txt", encoding="utf-8"))
    loggers = [logging.getLogger(name) for name in ("surgscene", "detectron2")]
    for handler in handlers:
        handler.setFormatter(_WithoutSecrets("[%(asctime)s] %(message)s", "%m-%d %H:%M:%S"))
        handler.addFilter(_not_a_handled_error)
    for logger in loggers:
        logger.setLevel(logging.INFO if comm.is_main_process() else logging.WARNING)
        logger.handlers += handlers
    try:
        yield
    finally:
        for logger in loggers:
            logger.handlers = [handler for handler in logger.handlers if handler not in handlers]
        for handler in handlers:
            handler.close()
