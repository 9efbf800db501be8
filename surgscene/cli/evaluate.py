"""Run a model on labelled data and score it."""

from argparse import ArgumentParser, Namespace

from ..errors import require_detectron2
from .options import (
    add_device,
    add_model,
    add_scoring,
    load_labels,
    note,
    output_folder,
    print_summary,
    score_other,
)


def add_arguments(parser: ArgumentParser) -> None:
    add_model(parser)
    add_scoring(parser)
    parser.add_argument(
        "--proposals", metavar="DIR", help="HCT's boxes; by default its own detector finds them"
    )
    add_device(parser)


def run(arguments: Namespace) -> None:
    require_detectron2()
    from ..data.own.splits import read_split
    from ..engine.evaluate import save_evaluation, trained_on_of
    from ..engine.logs import logging_to
    from ..evaluation.summary import summarise
    from ..modeling.model_file import find_model
    from ..pipelines.evaluate import evaluate_model
    from ..predictor import Predictor

    path = find_model(arguments.model)
    predictor = Predictor(
        path, threshold=0, device=arguments.device, mixed_precision=not arguments.float32
    )
    split = read_split(path.parent)
    with output_folder(arguments):
        dataset = load_labels(arguments, split, split["val"] if split else None)
        if split and arguments.data and (seen := set(split["train"]) & set(dataset.videos())):
            note(f"{len(seen)} of these videos have the names of the model's training videos.")
        other = score_other(arguments, dataset, predictor.model.tasks)  # Before the long part.
        with logging_to(None):
            scores = evaluate_model(
                predictor.inference, dataset, trained_on_of(str(path)), arguments.proposals
            )
        summary = summarise(scores, other)
        if arguments.output:
            save_evaluation(arguments.output, path.name, predictor.model, scores, summary)
    print_summary(summary, arguments.json)
