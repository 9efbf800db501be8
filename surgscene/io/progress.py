"""Progress bars, on standard error."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def track(items: Iterable[T], description: str, total: float | None = None) -> Iterable[T]:
    """Shows the time left, once the work has lasted long enough for anyone to wonder."""
    return tqdm(items, description, total, delay=2, mininterval=1, leave=False)
