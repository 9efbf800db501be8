"""Write a model as ONNX, and check it against PyTorch."""

from argparse import ArgumentParser, Namespace
from importlib.util import find_spec
from pathlib import Path

from ..errors import UserError
from .options import add_model, note


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="MODEL.onnx")


def run(arguments: Namespace) -> None:
    if missing := [name for name in ("onnx", "onnxruntime", "onnxscript") if not find_spec(name)]:
        raise UserError(f"Export needs more packages: pip install {' '.join(missing)}")
    from ..modeling.model_file import find_model
    from ..runtime.onnx_export import export_onnx

    if arguments.output.exists():
        raise UserError(f"{arguments.output} exists; choose another name.")
    for path, error in export_onnx(find_model(arguments.model), arguments.output).items():
        note(f"Wrote {path}. On another input it is within {error:.0e} of PyTorch.")
