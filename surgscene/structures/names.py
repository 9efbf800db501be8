"""Names as people type them."""

import re
import unicodedata
from collections.abc import Iterable, Sequence


def tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).replace("\0", "").split())


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, Unicode form or a closing full stop."""
    return unicodedata.normalize("NFKC", tidy(name)).casefold().rstrip(".")


def class_key(name: str) -> str:
    """Also equal whether words are parted by spaces, underscores, hyphens or not at all."""
    # Between digits the mark stays, since "1-1" is not "11".
    return re.sub(r"(?<=\D)[ _-]+(?=\w)|(?<=\d)[ _-]+(?=\D)", "", name_key(name))


def distinct_names(names: Iterable[str]) -> dict[str, str]:
    """Each class's first spelling, by `class_key`, in order."""
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(class_key(name), tidy(name))
    return spellings


def positions(names: Iterable[str], among: Sequence[str]) -> list[int | None]:
    """Where each class stands in another list, if it does. The same spelling is preferred."""
    alike = {class_key(name): index for index, name in reversed(list(enumerate(among)))}
    return [among.index(name) if name in among else alike.get(class_key(name)) for name in names]
