"""Write the instrument boxes and features that HCT trains on."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import require_detectron2
from .options import add_device


def add_arguments(parser: ArgumentParser) -> None:
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--model", help="a trained detector")
    source.add_argument(
        "--tapir",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="TAPIR's box_features.pth files, in place of a detector",
    )
    parser.add_argument(
        "--dataset",
        nargs="+",
        required=True,
        metavar="NAME",
        help="the training and validation sets",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="DIR",
        help="run again with the same folder to go on",
    )
    add_device(parser)


def run(arguments: Namespace) -> None:
    require_detectron2()
    from ..data.catalog import load_dataset
    from ..engine.logs import logging_to
    from ..io.files import locked
    from ..pipelines.propose import import_tapir, propose
    from ..runtime.devices import choose_device

    dataset = load_dataset(arguments.dataset)
    with locked(Path(arguments.output)), logging_to(None):
        if arguments.tapir:
            import_tapir(arguments.tapir, dataset, arguments.output)
        else:
            propose(
                arguments.model,
                dataset,
                arguments.output,
                choose_device(arguments.device),
                not arguments.float32,
            )
