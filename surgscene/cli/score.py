"""Score stored predictions against labels."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from .options import add_scoring, load_labels, print_summary, summarise_against


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "predictions", type=Path, help="predictions.jsonl, its folder, or a COCO results file"
    )
    add_scoring(parser)


def run(arguments: Namespace) -> None:
    from ..evaluation.files import run_beside, score_file

    dataset = load_labels(arguments, None, run_beside(arguments.predictions).get("videos"))
    scores, task = score_file(arguments.predictions, dataset)
    summary = summarise_against(arguments, scores, dataset, task)
    if arguments.output:
        from ..visualization.evaluation_report import write_evaluation

        write_evaluation(arguments.output, scores, summary)
    print_summary(summary, arguments.json)
