"""Options and output that several commands share."""

import json
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ..evaluation.scoring import Scores
    from ..structures.dataset import Dataset
    from ..structures.tasks import TaskGroup


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise ArgumentTypeError(f"{text} is not a number above 0")
    return float(text)


def add_imports(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--import",
        dest="imports",
        action="append",
        default=[],
        metavar="MODULE",
        help="a module or .py file with your own parts or data sets; repeat it for several",
    )


def import_all(modules: list[str]) -> None:
    for module in modules:
        from ..modeling.parts import import_parts

        import_parts(module)


def add_model(parser: ArgumentParser, more: str = "", **options: Any) -> None:
    what = "a model file, a run folder, a checkpoint or surgscene://tafe_rt, the default"
    parser.add_argument("--model", help=what + more, **options)


def add_device(parser: ArgumentParser) -> None:
    parser.add_argument("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    parser.add_argument("--float32", action="store_true", help="do not use 16-bit arithmetic")


def add_layout(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--layout",
        choices=["coco", "labelme", "masks", "table"],
        help="how to read --data, if it fits several",
    )


def add_folds(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--folds",
        type=int,
        default=5,
        metavar="K",
        help="with no split in --data, deal its videos into K folds (5)",
    )
    parser.add_argument(
        "--fold", type=int, default=1, metavar="N", help="and validate on fold N (1)"
    )


def add_labels(parser: ArgumentParser) -> None:
    labels = parser.add_mutually_exclusive_group(required=True)
    labels.add_argument(
        "--dataset",
        nargs="+",
        metavar="NAME",
        help="a built-in data set, such as endoscapes_seg_val",
    )
    labels.add_argument("--data", type=Path, metavar="DIR", help="a folder with your own labels")
    add_layout(parser)
    parser.add_argument(
        "--json", action="store_true", help="print one JSON object instead of tables"
    )


def add_scoring(parser: ArgumentParser) -> None:
    add_labels(parser)
    parser.add_argument(
        "--split",
        choices=["train", "val", "test", "all"],
        help="the part of --data; by default the videos that the run held out, else all",
    )
    parser.add_argument(
        "--against",
        type=Path,
        metavar="OTHER",
        help="another run's predictions, for the paired difference",
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="OUT",
        help="a new folder for tables, plots and the worst frames",
    )


def load_labels(
    arguments: Namespace, split: dict[str, list[str]] | None, usual: list[str] | None
) -> "Dataset":
    """`split` is the one that a run recorded, and `usual` the videos to take without --split."""
    from ..data.catalog import load_dataset
    from ..data.own import read_folder
    from ..data.own.splits import choose_videos, split_videos

    dataset = (
        load_dataset(arguments.dataset)
        if arguments.dataset
        else read_folder(arguments.data, arguments.layout)
    )
    if arguments.data and arguments.split not in (None, "all"):
        dataset = choose_videos(
            dataset, (split or split_videos(dataset))[arguments.split], arguments.split
        )
    elif arguments.data and not arguments.split and usual and set(usual) <= set(dataset.videos()):
        dataset = choose_videos(dataset, usual, "val")
    note(
        *dataset.notes,
        f"Scoring {dataset.name}: {len(dataset.records)} frames of {len(dataset.videos())} videos.",
    )
    return dataset


def output_folder(arguments: Namespace) -> AbstractContextManager[None]:
    from ..io.files import new_folder

    return new_folder(arguments.output) if arguments.output else nullcontext()


def score_other(arguments: Namespace, dataset: "Dataset", tasks: "TaskGroup") -> "Scores | None":
    from ..evaluation.files import score_file

    return score_file(arguments.against, dataset, tasks)[0] if arguments.against else None


def print_summary(summary: dict[str, Any], as_json: bool) -> None:
    from ..visualization.tables import metric_tables, render

    print(
        json.dumps(summary)
        if as_json
        else "\n\n".join(render(table) for _, table in metric_tables(summary))
    )
    note(*summary.get("notes", []))


def note(*messages: str) -> None:
    for message in messages:
        print(message, file=sys.stderr)
