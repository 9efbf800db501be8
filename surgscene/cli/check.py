"""Count a data set's labels and find its faults."""

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ..errors import UserError
from .options import add_folds, add_labels, note


def add_arguments(parser: ArgumentParser) -> None:
    add_labels(parser)
    add_folds(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("output/check"),
        metavar="OUT",
        help="where the contact sheet goes (output/check)",
    )


def run(arguments: Namespace) -> None:
    from ..data.catalog import load_dataset
    from ..data.checks import check
    from ..data.own import read_folder
    from ..data.own.splits import choose_videos, split_videos
    from ..io.files import locked
    from ..visualization.contact_sheet import write_contact_sheet

    if arguments.data:
        whole = read_folder(arguments.data, arguments.layout)
        split = split_videos(whole, arguments.folds, arguments.fold)
        splits = {
            part: choose_videos(whole, videos, part) for part, videos in split.items() if videos
        }
        if not split["val"]:
            whole.notes.append("With a single video there is no validation split.")
    else:
        splits = {name: load_dataset(name) for name in arguments.dataset}
    findings = check(splits)
    notes = list(dict.fromkeys(message for dataset in splits.values() for message in dataset.notes))
    with locked(arguments.output):
        for part, dataset in splits.items():
            if write_contact_sheet(path := arguments.output / f"contact_sheet_{part}.jpg", dataset):
                note(f"Wrote {path}.")
    if arguments.json:
        shown = {key: value for key, value in vars(findings).items() if key != "sampled"}
        print(json.dumps(shown | {"notes": notes}))
    else:
        note(*notes)
        _print_counts(findings.counts)
        note(*(f"warning: {message}" for message in findings.warnings))
    if faults := findings.errors + findings.leaks:
        raise UserError("\n  ".join([f"Faults found ({len(faults)}):", *faults[:50]]))


def _print_counts(counts: dict[str, dict[str, Any]]) -> None:
    from ..visualization.tables import render

    for split, counted in counts.items():
        print(
            render([[f"video in {split}", "frames"], *map(list, counted["videos"].items())]),
            end="\n\n",
        )
    classes = {
        kind: names for counted in counts.values() for kind, names in counted["classes"].items()
    }
    for kind, names in classes.items():
        rows = [
            [name, *(c["classes"].get(kind, {}).get(name) for c in counts.values())]
            for name in names
        ]
        print(render([[kind, *counts], *rows]), end="\n\n")
