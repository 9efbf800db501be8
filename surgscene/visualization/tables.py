"""Metrics as tables: for the terminal, and as CSV, Markdown and LaTeX."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ..io.files import atomic_write

Table = list[list[Any]]  # The first row is the header.


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    """A spreadsheet would run a name such as "=1+1" as a formula; an apostrophe keeps it text."""
    with atomic_write(path) as partial, open(partial, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(
            [
                f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in tuple("=+-@") else cell
                for cell in row
            ]
            for row in rows
        )


def render(table: Table, style: str = "simple") -> str:
    """`style` is "simple", "github" or "latex_booktabs"."""
    rows = [
        [
            f"{cell:.2f}"
            if isinstance(cell, float)
            else "-"
            if cell is None
            else " ".join(str(cell).split())
            for cell in row
        ]
        for row in table
    ]
    if style == "github":
        rows = [[re.sub(r"([\\|*_`<>\[\]$&~])", r"\\\1", cell) for cell in row] for row in rows]
    return tabulate(rows[1:], rows[0], style, disable_numparse=True)


def metric_tables(summary: dict[str, Any]) -> Iterator[tuple[str, Table]]:
    """For each group of metrics: its overall values, its classes, and maybe its videos."""
    for group, names in summary["classes"].items():
        parts = [("", summary)] + [
            ("difference ", d) for d in [summary.get("difference", {})] if group in d
        ]
        sources = [
            (prefix, part[group], part.get("intervals", {}).get(group)) for prefix, part in parts
        ]
        overall = [
            name for name, value in summary[group].items() if not isinstance(value, list | dict)
        ]
        per_class = [
            n for n, v in summary[group].items() if isinstance(v, list) and n != "absent_classes"
        ]

        def cells(metric: str, index: int | None = None, sources: Any = sources) -> Iterator[Any]:
            for _, values, intervals in sources:
                yield values[metric] if index is None else values[metric][index]
                if intervals:
                    yield from intervals[metric] if index is None else intervals[metric][index]

        def headers(metric: str, sources: Any = sources) -> list[str]:
            return [
                title
                for prefix, _, intervals in sources
                for title in [prefix + metric, *(["2.5%", "97.5%"] if intervals else [])]
            ]

        caveat = " (training frames)" * ("training_videos" in summary)
        yield (
            group,
            [[group + caveat, *headers("value")], *([name, *cells(name)] for name in overall)],
        )
        header = [
            "class" + caveat,
            *(title for name in per_class for title in headers(name.removeprefix("class_"))),
        ]
        rows = [
            [label, *(cell for name in per_class for cell in cells(name, index))]
            for index, label in enumerate(names)
        ]
        yield f"{group}_classes", [header, *rows]
        if videos := summary[group].get("per_video"):
            yield (
                f"{group}_videos",
                [
                    ["video" + caveat, *overall],
                    *([video, *(m[name] for name in overall)] for video, m in videos.items()),
                ],
            )
