"""Train or evaluate a LazyConfig recipe, with Detectron2's flags."""

from argparse import ArgumentParser, Namespace
from functools import partial
from typing import Any

from ..errors import require_detectron2
from .options import import_all


def add_launch(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--resume", action="store_true", help="go on from the output folder's last checkpoint"
    )
    parser.add_argument(
        "--allow-changes",
        action="store_true",
        help="with --resume, go on although the labels or settings such as the rate have changed",
    )
    parser.add_argument(
        "--num-gpus",
        type=int,
        default=1,
        help="processes per machine: one per GPU, or CPU processes",
    )
    parser.add_argument("--num-machines", type=int, default=1)
    parser.add_argument("--machine-rank", type=int, default=0)
    parser.add_argument(
        "--dist-url", default="auto", help="tcp://FIRST_MACHINE:PORT, for several machines"
    )
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="changes to the config")


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--config-file", required=True, metavar="FILE")
    parser.add_argument(
        "--eval-only",
        action="store_true",
        help="score train.init_checkpoint, or else the model in train.output_dir",
    )
    add_launch(parser)


def run(arguments: Namespace) -> None:
    require_detectron2()
    from ..config import get_config

    start(get_config(arguments.config_file, arguments.overrides), arguments, arguments.eval_only)


def start(config: Any, arguments: Namespace, eval_only: bool = False) -> None:
    from ..config import config_as_data
    from ..engine.launch import launch
    from ..runtime.devices import choose_device

    device = choose_device(config.train.device, training=not eval_only)
    job = partial(_job, config_as_data(config), arguments, eval_only)
    processes = max(1, arguments.num_gpus)  # Detectron2's users write 0 for the CPU.
    launch(
        job, device, processes, arguments.num_machines, arguments.machine_rank, arguments.dist_url
    )


def _job(data: dict[str, Any], arguments: Namespace, eval_only: bool) -> None:
    """What each process does. A new one has yet to run the user's modules and config."""
    from ..config import config_from_data
    from ..engine.evaluate import evaluate_config
    from ..engine.train import train

    import_all(arguments.imports)
    if eval_only:
        evaluate_config(config_from_data(data))
    else:
        train(config_from_data(data), arguments.resume, arguments.allow_changes)
