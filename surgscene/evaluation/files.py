"""Scoring predictions that lie in a file."""

from pathlib import Path

from ..errors import UserError
from ..io.predictions_file import LINES_FILE, read_run
from ..structures.dataset import Dataset
from ..structures.tasks import TaskGroup, task_group
from .pairing import load_results
from .scoring import Scores, for_model, guess_tasks, score
from .summary import RESAMPLES


def run_beside(path: Path) -> dict:
    return read_run(path if path.is_dir() else path.parent) or {}


def score_file(
    path: Path, dataset: Dataset, tasks: TaskGroup | None = None
) -> tuple[Scores, TaskGroup]:
    """A run.json beside the file says the tasks and the class order; else the data set does."""
    if path.is_dir() and not (path / LINES_FILE).exists():
        raise UserError(
            f"{path} holds no {LINES_FILE}. If it is a run folder, write its predictions with "
            f"`surgscene evaluate --model {path} -o OUT`, and give OUT."
        )
    results = load_results(path, dataset)
    models = [(task_group(m["task"]), m) for m in run_beside(path).get("models", [])]
    if not models:
        tasks = tasks or guess_tasks(dataset, results)
        return score(dataset, results, tasks, RESAMPLES), tasks
    fitting = [
        pair for pair in models if tasks in (None, pair[0]) and dataset.labelled_for(pair[0])
    ]
    if not fitting:
        raise UserError(
            f"{path} comes from a model of {models[0][0].name}, which cannot be scored as asked on "
            f"{dataset.name}."
        )
    tasks, model = max(fitting, key=lambda pair: len(dataset.labelled_for(pair[0])))
    dataset = for_model(dataset, tasks.by_task(model["classes"]))
    return score(dataset, results, tasks, RESAMPLES, model.get("trained_on")), tasks
