"""Data loaders. Training batch k depends on the seed and k alone, so a resumed run is exact."""

import random
from collections.abc import Callable, Iterator
from itertools import count, islice
from typing import Any

import numpy as np
import torch
from detectron2.utils import comm
from torch.utils.data import DataLoader

from ..errors import UserError
from ..ops.randomness import host_generators_kept
from ..structures.dataset import Dataset
from ..structures.tasks import OBJECTS, Record, task_group
from . import registered  # noqa: F401  # Every recipe imports this module, and so registers the data.

Mapper = Callable[[Record], dict[str, Any]]


class _Samples(torch.utils.data.Dataset):
    def __init__(self, records: list[Record], mapper: Mapper) -> None:
        self.records, self.mapper = records, mapper

    def __getitem__(self, key: tuple[int, int]) -> Any:
        index, seed = key
        try:
            with host_generators_kept():
                np.random.seed(seed)
                random.seed(seed)
                return self.mapper(self.records[index])
        except UserError as error:
            return error  # Raised in a worker, it would arrive wrapped in a traceback.


class _Loader:
    def __init__(self, dataset: Dataset, mapper: Mapper, task: str, num_workers: int) -> None:
        tasks = task_group(task)
        dataset.classes_for(tasks)
        self.dataset, self.mapper, self.num_workers = dataset, mapper, num_workers
        self.records = dataset.labelled_for(tasks)
        if not self.records:
            raise UserError(f"{dataset.name} has no frame that is labelled for {task}.")

    def _load(self, batches: Any, prepare_worker: Any = None) -> Iterator[list[dict[str, Any]]]:
        samples = _Samples(self.records, self.mapper)
        workers = self.num_workers
        if workers < 0:  # On the CPU, workers would only take cores from the model.
            workers = min(8, torch.get_num_threads()) if torch.cuda.is_available() else 0
        for batch in DataLoader(
            samples,
            batch_sampler=batches,
            num_workers=workers,
            collate_fn=list,
            worker_init_fn=prepare_worker,
            generator=torch.Generator(),
        ):
            for item in batch:
                if isinstance(item, UserError):
                    raise item
            yield batch


class TrainLoader(_Loader):
    """Endless shuffled batches. `total_batch_size` is shared out among the processes.

    `num_workers` of -1 chooses by the hardware.
    """

    def __init__(
        self,
        dataset: Dataset,
        mapper: Mapper,
        total_batch_size: int,
        task: str = OBJECTS.name,
        num_workers: int = -1,
    ) -> None:
        super().__init__(dataset, mapper, task, num_workers)
        if total_batch_size < comm.get_world_size():
            raise UserError(
                f"A total_batch_size of {total_batch_size} leaves one of the "
                f"{comm.get_world_size()} processes with no frame."
            )
        self.total_batch_size = total_batch_size

    def _keys(self, seed: int, start: int) -> Iterator[tuple[int, int]]:
        first_epoch, skipped = divmod(start, len(self.records))
        for epoch in count(first_epoch):
            rng = np.random.default_rng([seed, epoch])
            order = rng.permutation(len(self.records))
            seeds = rng.integers(2**32, size=len(self.records))
            yield from zip(order[skipped:].tolist(), seeds[skipped:].tolist(), strict=True)
            skipped = 0

    def batches(
        self, seed: int, start: int, prepare_worker: Any = None
    ) -> Iterator[list[dict[str, Any]]]:
        keys = self._keys(seed, start * self.total_batch_size)
        mine = slice(comm.get_rank(), None, comm.get_world_size())
        shares = (list(islice(keys, self.total_batch_size))[mine] for _ in count())
        return self._load(shares, prepare_worker)

    def __iter__(self) -> Iterator[list[dict[str, Any]]]:
        return self.batches(seed=0, start=0)


class EvaluationLoader(_Loader):
    """Each labelled frame once, in order; each process takes one stretch of them."""

    def __init__(
        self,
        dataset: Dataset,
        mapper: Mapper,
        task: str = OBJECTS.name,
        batch_size: int = 1,
        num_workers: int = -1,
    ) -> None:
        super().__init__(dataset, mapper, task, num_workers)
        mine = np.array_split(range(len(self.records)), comm.get_world_size())[comm.get_rank()]
        keys = [(int(index), 0) for index in mine]
        self._batches = [
            keys[start : start + batch_size] for start in range(0, len(keys), batch_size)
        ]

    def __len__(self) -> int:
        return len(self._batches)

    def __iter__(self) -> Iterator[list[dict[str, Any]]]:
        return self._load(self._batches)
