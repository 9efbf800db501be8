"""Tables as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import UserError
from ..io.files import read_labels, reading
from ..structures.names import tidy

_DELIMITERS = ",;\t|"
_HEADER_LINES = 50  # Title rows may come first.

Rows = list[tuple[int, dict[str, str]]]


def _column_name(cell: str) -> str:
    """ "Start (s)" is "start"."""
    return re.sub(r"\s*[(\[](s|sec|seconds|h?h:mm:ss|mm:ss)[)\]]$", "", cell.strip().casefold())


def find_header(text: str, columns: Sequence[str]) -> tuple[str, int] | None:
    """The delimiter and the index of the first row that names all `columns`."""
    lines = text.splitlines()[:_HEADER_LINES]
    for delimiter in _DELIMITERS:
        for index, row in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)):
            if set(columns) <= set(map(_column_name, row)):
                return delimiter, index
    return None


def read_table(path: Path, columns: Sequence[str]) -> Rows:
    """The line number and trimmed cells of each row that is not empty, by lower-case column."""
    with reading(path, "a table (save it as CSV UTF-8)"):
        text = read_labels(path).decode("utf-8-sig")
    found = find_header(text, columns)
    if found is None:
        raise UserError(f"{path} has no header row with the columns {', '.join(columns)}.")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=found[0], skipinitialspace=True)
    try:
        rows = [(reader.line_num, [tidy(cell) for cell in row]) for row in reader][found[1] :]
    except csv.Error as error:
        raise UserError(f"Line {reader.line_num} of {path} cannot be read: {error}.") from error
    names = [_column_name(cell) for cell in rows[0][1]]
    if repeated := [name for name in columns if names.count(name) > 1]:
        raise UserError(f"{path} has two columns named {repeated[0]}.")
    table = []
    for line, cells in rows[1:]:
        if any(cells[len(names) :]):
            raise UserError(
                f"Line {line} of {path} has more cells than the header; is a comma unquoted?"
            )
        if any(cells) and [_column_name(cell) for cell in cells] != names:
            table.append((line, dict(zip(names, cells + [""] * len(names), strict=False))))
    return table


def parse_seconds(text: str) -> float:
    """From seconds, m:ss or h:mm:ss, with a decimal point or comma. Raises ValueError."""
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", text):
        raise ValueError(f"{text!r} may have a decimal comma or a thousands mark; write it without")
    found = re.fullmatch(r"(?:(?:(\d+):)?(\d+):)?(\d+(?:[.,]\d*)?(?:E[+-]\d\d?)?)(?: ?s)?", text)
    if not found:
        raise ValueError(f"{text!r} is not a time; write seconds, m:ss or h:mm:ss")
    hours, minutes, seconds = (float((part or "0").replace(",", ".")) for part in found.groups())
    if (found[2] and seconds >= 60) or (found[1] and minutes >= 60):
        raise ValueError(f"{text!r} has more than 59 minutes or seconds")
    return 3600 * hours + 60 * minutes + seconds
