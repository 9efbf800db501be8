"""Predict on images, folders, videos, a camera or a URL; write overlays and a report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import UserError, require_detectron2
from .options import add_device, add_model, note, positive

if TYPE_CHECKING:
    from ..pipelines.predict.sources import Inputs


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="an image, a folder, a video, camera:N, or the URL of a video or a stream",
    )
    add_model(parser, "; repeat it for several", action="append")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT")
    parser.add_argument(
        "--fps", type=positive, help="frames per second of video to predict; by default all"
    )
    parser.add_argument("--threshold", type=float, help="the least score of an instance")
    parser.add_argument(
        "--smooth",
        choices=["none", "online", "offline"],
        default="none",
        help="of the timeline: online uses only the past",
    )
    parser.add_argument(
        "--smooth-seconds",
        type=positive,
        default=15.0,
        metavar="S",
        help="the smoothing window (15)",
    )
    parser.add_argument(
        "--coco",
        action="store_true",
        help="also write the frames and a COCO file that CVAT imports",
    )
    parser.add_argument("--resume", action="store_true", help="go on with an interrupted job")
    add_device(parser)


def run(arguments: Namespace) -> None:
    require_detectron2()
    from ..io.files import locked
    from ..io.tensor_file import fingerprint
    from ..modeling.model_file import find_model, read_model
    from ..pipelines.predict.job import PredictionJob
    from ..predictor import Predictor
    from ..visualization.report import write_report
    from ..visualization.timeline import Smoothing

    paths = [find_model(model) for model in arguments.model or [None]]
    options = {"device": arguments.device, "mixed_precision": not arguments.float32}
    predictors = [Predictor(path, arguments.threshold, **options) for path in paths]
    models = [
        {
            "model": "/".join(path.parts[-2:]),
            "fingerprint": fingerprint(state),
            "trained_on": header.get("trained_on", {}),
        }
        for path, (header, state) in zip(paths, map(read_model, paths), strict=True)
    ]
    job = PredictionJob(predictors, models, arguments.output, arguments.fps, arguments.coco)
    with locked(arguments.output):
        inputs = job.predict(arguments.inputs, arguments.resume)
        smoothing = Smoothing(arguments.smooth, arguments.smooth_seconds)
        write_report(arguments.output, job.run, smoothing)
    conclude(inputs, arguments.output / "report.html")


def conclude(inputs: "Inputs", written: Path) -> None:
    note(*inputs.notes, f"Wrote {written}.")
    if inputs.faults:
        heading = "All else was done, but these inputs could not be read whole:"
        raise UserError("\n  ".join([heading, *inputs.faults]))
