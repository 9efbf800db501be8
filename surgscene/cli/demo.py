"""Draw a model's results with Detectron2's Visualizer."""

from argparse import ArgumentParser, Namespace
from glob import glob
from pathlib import Path

from ..errors import UserError, require_detectron2
from .options import note, positive
from .predict import raise_faults


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--config-file", metavar="FILE", help="needed unless --weights is a model file"
    )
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
    from ..modeling.model_file import find_model
    from ..prediction.job import PredictionJob
    from ..predictor import Predictor
    from ..visualization.visualizer import draw_with_visualizer

    weights = arguments.weights or str(find_model(None))
    # A model file knows its own architecture, overrides of its run included.
    if find_model(weights).suffix == ".safetensors" and not arguments.opts:
        predictor = Predictor(weights, arguments.threshold)
    elif arguments.config_file:
        predictor = Predictor.from_config(
            arguments.config_file, weights, arguments.opts, threshold=arguments.threshold
        )
    else:
        raise UserError("A checkpoint, and --opts, need --config-file.")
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
    faults = job.predict(images or [arguments.video_input or "camera:0"])
    note(f"Wrote {arguments.output / 'overlays'}.")
    raise_faults(faults)
