"""Loading still frames. A recipe names the data sets."""

from detectron2.config import LazyCall as L

from surgscene.data.augmentation import Augmentation
from surgscene.data.catalog import load_dataset
from surgscene.data.loader import EvaluationLoader, TrainLoader
from surgscene.data.mapper import FrameMapper
from surgscene.evaluation.evaluator import Evaluator

dataloader = dict(
    train=L(TrainLoader)(
        dataset=L(load_dataset)(names="???"),
        mapper=L(FrameMapper)(
            size="${model.input_size}",
            augmentation=L(Augmentation)(flip=0.5, scale=[0.8, 1.25], rotation=0.0, colour=0.2),
        ),
        task="instances",
        total_batch_size=3,  # TAFE, section 3.2.
        num_workers=-1,
    ),
    test=L(EvaluationLoader)(
        dataset=L(load_dataset)(names="???"),
        mapper=L(FrameMapper)(size="${model.input_size}"),
        task="${..train.task}",
        batch_size=1,
        num_workers="${..train.num_workers}",
    ),
    evaluator=L(Evaluator)(dataset="${..test.dataset}", task="${..train.task}"),
)
