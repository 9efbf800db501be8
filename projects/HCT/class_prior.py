"""The baseline that looks at no frame: the training set's class shares, on the detector's boxes."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import torch

from surgscene.cli import run_command
from surgscene.data.catalog import load_dataset
from surgscene.data.proposals import ProposalFolder
from surgscene.evaluation.pairing import result_for
from surgscene.io.predictions_file import describe_run, write_predictions
from surgscene.modeling.postprocessing.workflow import workflow_result
from surgscene.structures.tasks import BOX_TASKS, WORKFLOW


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("train", help="a data set's name")
    parser.add_argument("val", help="a data set's name")
    parser.add_argument("--proposals", required=True, metavar="DIR")
    parser.add_argument("--box-threshold", type=float, default=0.2)
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="OUT")


def run(arguments: Namespace) -> None:
    train, folder = load_dataset(arguments.train), ProposalFolder(arguments.proposals)
    shares = {
        task: torch.tensor(counts / counts.sum()) for task, counts in train.label_counts().items()
    }
    results = []
    for record in load_dataset(arguments.val).records:
        found = folder.read(record["video"])[record["frame"]]
        kept = ~found["is_truth"] & (found["scores"] >= arguments.box_threshold)
        chances = shares | {t.name: shares[t.name].expand(int(kept.sum()), -1) for t in BOX_TASKS}
        proposals = {name: values[kept] for name, values in found.items()}
        size = (record["height"], record["width"])
        results.append(result_for(record, workflow_result(chances, proposals, size, train.classes)))
    model = {"model": "class prior", "task": WORKFLOW.name, "classes": train.classes}
    write_predictions(arguments.output, describe_run([model]), results)


if __name__ == "__main__":
    sys.exit(run_command(sys.modules[__name__]))
