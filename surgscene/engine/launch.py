"""One process per GPU, or per share of the CPU, on one machine or several."""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import detectron2.engine
import torch
import torch.distributed as dist
import torch.multiprocessing as mp

from ..errors import UserError


def launch(
    job: Callable[[], Any],
    device: torch.device,
    processes: int = 1,
    machines: int = 1,
    machine_rank: int = 0,
    url: str = "auto",
) -> None:
    """Runs the picklable `job` in `processes` processes on this machine."""
    if processes * machines == 1:
        job()
        return
    if machines > 1 and url == "auto":
        raise UserError("Several machines need --dist-url tcp://FIRST_MACHINE:PORT.")
    if device.type == "cuda" and processes > torch.cuda.device_count():
        raise UserError(f"--num-gpus is {processes}, but PyTorch sees {torch.cuda.device_count()}.")
    try:
        if device.type == "cuda":
            detectron2.engine.launch(_report, processes, machines, machine_rank, url, (job,))
            return
        with tempfile.TemporaryDirectory() as folder:
            url = Path(folder, "rendezvous").as_uri() if url == "auto" else url
            mp.spawn(_cpu_process, (job, processes, machines, machine_rank, url), processes)
    except mp.ProcessExitedException as error:
        raise SystemExit(error.exit_code) from error


def _cpu_process(
    index: int, job: Callable[[], Any], processes: int, machines: int, machine_rank: int, url: str
) -> None:
    # Detectron2's own launch insists on CUDA in its 2021 release.
    torch.set_num_threads(max(1, torch.get_num_threads() // processes))
    rank = machine_rank * processes + index
    dist.init_process_group("gloo", url, world_size=processes * machines, rank=rank)
    _report(job)
    dist.barrier()
    dist.destroy_process_group()


def _report(job: Callable[[], Any]) -> None:
    try:
        job()
    except UserError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
