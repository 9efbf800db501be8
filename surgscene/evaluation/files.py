"""Scoring predictions that lie in a file."""

from pathlib import Path

from ..dataset import Dataset
from ..errors import UserError
from ..predictions import LINES_FILE, read_run
from .pairing import load_lines
from .scoring import Scores, for_model, guess_task, score
from .summary import RESAMPLES


def run_beside(path: Path) -> dict:
    return read_run(path if path.is_dir() else path.parent) or {}


def score_file(path: Path, dataset: Dataset, task: str | None = None) -> tuple[Scores, str]:
    """A run.json beside the file says the task and the class order; else the data set does."""
    if path.is_dir() and not (path / LINES_FILE).exists():
        raise UserError(
            f"{path} holds no {LINES_FILE}. If it is a run folder, write its predictions with "
            f"`surgscene evaluate --model {path} -o OUT`, and give OUT."
        )
    lines, trained_on = load_lines(path, dataset), None
    models = run_beside(path).get("models", [])
    fitting = [m for m in models if task in (None, m["task"]) and dataset.labelled_for(m["task"])]
    if models and not fitting:
        raise UserError(
            f"{path} comes from a model of {models[0]['task']}, which cannot be scored as asked on "
            f"{dataset.name}."
        )
    if fitting:
        model = max(fitting, key=lambda model: len(dataset.labelled_for(model["task"])))
        task, dataset = model["task"], for_model(dataset, model["task"], model["classes"])
        trained_on = model.get("trained_on")
    task = task or guess_task(dataset, lines)
    return score(dataset, lines, task, RESAMPLES, trained_on), task
