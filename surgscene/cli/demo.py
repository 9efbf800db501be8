"""Draw a model's results with Detectron2's Visualizer."""

from argparse import ArgumentParser, Namespace
from glob import glob
from pathlib import Path

from ..errors import UserError, require_detectron2
from .options import positive
from .predict import conclude


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--config-file", metavar="FILE", help="needed for an official checkpoint")
    parser.add_argument(
        "--weights", help="a model file, a run folder or a checkpoint; by default the shipped model"
    )
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("--input", nargs="+", help="images, folders or glob patterns")
    source.add_argument("--video-input", metavar="VIDEO")
    source.add_argument(
        "--webcam", action="store_true", help="record the first camera until Ctrl-C"
    )
    parser.add_argument("--output", required=True, type=Path, metavar="OUT", help="a folder")
    parser.add_argument("--confidence-threshold", "--threshold", type=float, dest="threshold")
    parser.add_argument("--fps", type=positive, help="frames per second of video to draw")
    parser.add_argument(
        "--opts", nargs="*", default=[], metavar="key=value", help="changes to the config"
    )


def run(arguments: Namespace) -> None:
    require_detectron2()
    from ..io.files import locked
    from ..modeling.model_file import find_model
    from ..modeling.weights.loading import source_header
    from ..pipelines.predict.job import PredictionJob
    from ..predictor import Predictor
    from ..visualization.visualizer import draw_with_visualizer

    weights = arguments.weights or str(find_model(None))
    # Our own files know their architecture, the overrides of their run included.
    if not arguments.opts and (not arguments.config_file or source_header(weights)):
        predictor = Predictor(weights, arguments.threshold)
    elif arguments.config_file:
        predictor = Predictor.from_config(
            arguments.config_file, weights, arguments.opts, threshold=arguments.threshold
        )
    else:
        raise UserError("--opts needs --config-file.")
    images = [
        path
        for text in arguments.input or []
        for path in ([text] if Path(text).exists() else sorted(glob(text)) or [text])
    ]
    job = PredictionJob(
        [predictor],
        [{"model": Path(weights).name}],
        arguments.output,
        arguments.fps,
        draw=draw_with_visualizer,
    )
    with locked(arguments.output):
        inputs = job.predict(images or [arguments.video_input or "camera:0"])
    conclude(inputs, arguments.output / "overlays")
