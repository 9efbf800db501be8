"""Train a model, on a built-in data set or on your own labels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import UserError, require_detectron2
from .options import add_folds, add_layout
from .train_net import add_launch, start


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config",
        metavar="RECIPE",
        help="a recipe such as endoscapes/tafe_r50, or a config file; with --data, by default one "
        "that fits the labels",
    )
    parser.add_argument("--data", type=Path, metavar="DIR", help="a folder with your own labels")
    add_layout(parser)
    add_folds(parser)
    parser.add_argument("-o", "--output", required=True, metavar="OUT", help="the run folder")
    add_launch(parser)


def run(arguments: Namespace) -> None:
    require_detectron2()
    from ..config import get_config, literal
    from ..pipelines.own_data import config_for_folder

    if arguments.data:
        config = config_for_folder(
            arguments.config,
            arguments.overrides,
            arguments.data,
            arguments.layout,
            arguments.folds,
            arguments.fold,
        )
    elif arguments.config:
        config = get_config(arguments.config, arguments.overrides)
    else:
        raise UserError("Give --config, --data or both.")
    config.train.output_dir = literal(arguments.output)
    start(config, arguments)
