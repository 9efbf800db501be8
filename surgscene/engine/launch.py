"""One process per GPU, or per share of the CPU, on one machine or several."""

import gc
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import detectron2.engine
import torch
import torch.distributed as dist
import torch.multiprocessing as mp
from detectron2.utils import comm

from ..errors import UserError
from ..io.files import locked
from ..io.signals import exit_status, on_signals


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
    if device.type == "cuda" and device.index is not None and (processes > 1 or device.index):
        raise UserError(
            f"train.device={device} names one GPU, but each process takes the GPU of its own "
            "number. Leave it at auto, and choose the GPUs with CUDA_VISIBLE_DEVICES."
        )
    if device.type == "cuda" and processes > torch.cuda.device_count():
        raise UserError(f"--num-gpus is {processes}, but PyTorch sees {torch.cuda.device_count()}.")
    try:
        with on_signals(_pass_on), tempfile.TemporaryDirectory() as folder:
            if device.type == "cuda":
                detectron2.engine.launch(_report, processes, machines, machine_rank, url, (job,))
            else:
                url = Path(folder, "rendezvous").as_uri() if url == "auto" else url
                mp.spawn(_cpu_process, (job, processes, machines, machine_rank, url), processes)
    except mp.ProcessExitedException as error:
        status = error.exit_code  # Below 0, it is the signal that ended the process.
        raise SystemExit(status if status > 0 else 128 - status) from error


def locked_by_main_process(folder: Path) -> AbstractContextManager[None]:
    return locked(folder) if comm.is_main_process() else nullcontext()


def _pass_on(signal_number: int) -> None:
    """A job scheduler may signal only this process, while the others have the work to save."""
    for process in mp.active_children():
        if process.pid:
            os.kill(process.pid, signal_number)


def _cpu_process(
    index: int, job: Callable[[], Any], processes: int, machines: int, machine_rank: int, url: str
) -> None:
    # Detectron2's own launch insists on CUDA in its 2021 release.
    torch.set_num_threads(max(1, torch.get_num_threads() // processes))
    rank = machine_rank * processes + index
    dist.init_process_group("gloo", url, world_size=processes * machines, rank=rank)
    status = exit_status(job)
    if not status:
        dist.barrier()
    # Gloo's threads can abort a Python that is shutting down. They end with the last reference to
    # their group, and both the dead trainer and Detectron2 hold one.
    gc.collect()
    comm._get_global_gloo_group.cache_clear()
    dist.destroy_process_group()
    sys.exit(status)


def _report(job: Callable[[], Any]) -> None:
    if status := exit_status(job):
        sys.exit(status)
