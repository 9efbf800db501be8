"""Turn an official Mask2Former, MaskDINO or TAFE checkpoint into a model file."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import UserError, require_detectron2
from .options import note


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("checkpoint", help="a .pkl or .pth file, or its URL")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="MODEL")
    parser.add_argument(
        "--classes",
        nargs="+",
        metavar="NAME",
        help="a checkpoint stores no names; by default COCO's for 80 classes, else numbers",
    )


def run(arguments: Namespace) -> None:
    require_detectron2()
    from ..pipelines.convert import convert

    if arguments.output.exists():
        raise UserError(f"{arguments.output} exists; choose another name.")
    recipe, classes = convert(arguments.checkpoint, arguments.output, arguments.classes)
    note(
        f"Wrote {arguments.output}: {recipe} with {len(classes)} classes ({classes[0]} to "
        f"{classes[-1]})."
    )
