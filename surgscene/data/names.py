"""Names as people type them."""

import unicodedata
from collections.abc import Iterable


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, Unicode form or a closing full stop."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold().rstrip(".")


def distinct_names(names: Iterable[str]) -> dict[str, str]:
    """Each name's first spelling, by `name_key`, in order."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(name_key(name), tidy(name))
    return spellings
