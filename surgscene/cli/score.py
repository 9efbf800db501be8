"""Score stored predictions against labels."""

import gc
from argparse import ArgumentParser, Namespace
from pathlib import Path

from .options import add_scoring, load_labels, output_folder, print_summary, score_other


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "predictions", type=Path, help="predictions.jsonl, its folder, or a COCO results file"
    )
    add_scoring(parser)


def run(arguments: Namespace) -> None:
    from ..evaluation.files import run_beside, score_file
    from ..evaluation.summary import summarise

    # Labels and results are many small objects with no cycle, which the collector would only walk.
    gc.set_threshold(100_000)
    with output_folder(arguments):
        dataset = load_labels(arguments, None, run_beside(arguments.predictions).get("videos"))
        scores, tasks = score_file(arguments.predictions, dataset)
        summary = summarise(scores, score_other(arguments, dataset, tasks))
        if arguments.output:
            from ..visualization.evaluation_report import write_evaluation

            write_evaluation(arguments.output, scores, summary)
    print_summary(summary, arguments.json)
