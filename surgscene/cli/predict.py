"""Predict on images, folders, videos, a camera or a stream; write overlays and a report."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import UserError, require_detectron2
from .options import add_device, note, positive


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "inputs",
        nargs="+",
        metavar="INPUT",
        help="an image, a folder, a video, camera:N or a stream's URL",
    )
    parser.add_argument(
        "--model",
        action="append",
        help="a model file or run folder; repeat it for several. By default the shipped model",
    )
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
    from ..modeling.model_file import find_model
    from ..prediction.job import PredictionJob
    from ..prediction.report import write_report
    from ..prediction.timeline import Smoothing
    from ..predictor import Predictor
    from ..tensor_file import fingerprint, read_tensors

    paths = [find_model(model) for model in arguments.model or [None]]
    options = {"device": arguments.device, "mixed_precision": not arguments.float32}
    predictors = [Predictor(path, arguments.threshold, **options) for path in paths]
    models = [
        {"model": "/".join(path.parts[-2:]), "fingerprint": fingerprint(read_tensors(path))}
        for path in paths
    ]
    job = PredictionJob(predictors, models, arguments.output, arguments.fps, arguments.coco)
    faults = job.predict(arguments.inputs, arguments.resume)
    write_report(arguments.output, job.run, Smoothing(arguments.smooth, arguments.smooth_seconds))
    note(f"Wrote {arguments.output / 'report.html'}.")
    raise_faults(faults)


def raise_faults(faults: list[str]) -> None:
    if faults:
        raise UserError(
            "\n  ".join(["All else was done, but these inputs could not be read whole:", *faults])
        )
