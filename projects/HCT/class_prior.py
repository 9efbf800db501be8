"""The baseline that looks at no frame: the training set's class shares, on the detector's boxes."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import numpy as np

from surgscene.cli import run_command
from surgscene.data.datasets import load_dataset
from surgscene.data.proposals import ProposalFolder
from surgscene.predictions import describe_run, write_predictions


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("train", help="a data set's name")
    parser.add_argument("val", help="a data set's name")
    parser.add_argument("--proposals", required=True, metavar="DIR")
    parser.add_argument("--box-threshold", type=float, default=0.2)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT")


def run(arguments: Namespace) -> None:
    train, folder = load_dataset(arguments.train), ProposalFolder(arguments.proposals)
    shares = {task: counts / counts.sum() for task, counts in train.label_counts().items()}
    lines = []
    for record in load_dataset(arguments.val).records:
        found = folder.read(record["video"])[record["frame"]]
        kept = ~found["is_truth"] & (found["scores"] >= arguments.box_threshold)
        boxes = found["boxes"][kept].numpy() * np.array([record["width"], record["height"]] * 2)
        instances = [
            {"box": box}
            | {task: (score * shares[task]).tolist() for task in ("instrument", "action")}
            for box, score in zip(boxes.tolist(), found["scores"][kept].tolist(), strict=True)
        ]
        line = {task: shares[task].tolist() for task in ("phase", "step") if task in shares}
        lines.append(
            {"video": record["video"], "frame": record["frame"], "instances": instances} | line
        )
    model = {"model": "class prior", "task": "workflow", "classes": train.classes}
    write_predictions(arguments.output, describe_run([model]), lines)


if __name__ == "__main__":
    sys.exit(run_command(sys.modules[__name__]))
