"""A t-SNE plot of each task's features, as in figure 6 of the paper."""

import sys
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from pathlib import Path

import numpy as np

from surgscene import Predictor
from surgscene.cli import run_command
from surgscene.data.catalog import load_dataset
from surgscene.data.clips import ClipMapper
from surgscene.modeling.hct.network import PRIMARY_TASKS
from surgscene.structures.tasks import among
from surgscene.visualization.plots import plot_features

MAX_CLIPS = 2000


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--model", required=True)
    parser.add_argument("--dataset", required=True, metavar="NAME")
    parser.add_argument("--proposals", metavar="DIR", help="needed if the model reads boxes")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="PLOT.png")


def run(arguments: Namespace) -> None:
    predictor = Predictor(arguments.model)
    model, points = predictor.model, defaultdict(list)
    model.keeps_features = True
    records = load_dataset(arguments.dataset).with_classes(model.classes).records
    mapper = ClipMapper(
        model.input_size, model.network.trunk.frames, model.lookahead, arguments.proposals
    )
    for record in records[:: -(-len(records) // MAX_CLIPS)]:
        features = predictor.inference([mapper(record)])[0]["features"]
        # The action feature belongs to the clip, so it is coloured by the clip's rarest action.
        for task in among(PRIMARY_TASKS, model.classes):
            if labels := task.labels(record):
                points[task.name].append((features[task.name].cpu().numpy(), labels))
    tasks = {}
    for task, pairs in points.items():
        counts = np.bincount([label for _, labels in pairs for label in labels])
        rarest = [min(labels, key=counts.__getitem__) for _, labels in pairs]
        tasks[task] = (
            np.stack([feature for feature, _ in pairs]),
            np.array(rarest),
            model.classes[task],
        )
    plot_features(arguments.output, tasks)


if __name__ == "__main__":
    sys.exit(run_command(sys.modules[__name__]))
