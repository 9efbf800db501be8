"""surgscene through the interfaces that users call. Each function returns one step."""

from itertools import cycle, repeat

import numpy as np
import torch
from detectron2.structures import BitMasks, Boxes, Instances
from detectron2.utils.events import EventStorage
from peers import OBJECTS, Step, boxes_and_masks

from surgscene import Predictor
from surgscene.config import get_config, plain
from surgscene.engine.train import build_trainer
from surgscene.modeling.parts import build, describe
from surgscene.runtime.devices import choose_device, place


def _frames(height: int, width: int) -> list[np.ndarray]:
    return list(np.random.default_rng(0).integers(256, size=(2, height, width, 3), dtype=np.uint8))


def predict(
    recipe: str, height: int = 512, width: int = 1024, batch: int = 1, *overrides: str
) -> Step:
    """From uint8 frames to full-size results, with 10 masks kept."""
    predictor = Predictor.from_config(
        recipe, overrides=overrides, threshold=0, max_instances=10, device="cpu"
    )
    frames = _frames(height, width)
    if batch > 1:  # As evaluation batches them.
        return lambda: predictor.inference([predictor.prepare(frames[0]) for _ in range(batch)])
    results = predictor.stream(cycle(frames))
    return lambda: next(results)


def training_step(recipe: str, batch: int = 1, *overrides: str) -> Step:
    config = get_config(recipe, overrides)
    model = place(build(describe(plain(config.model))), choose_device("cpu"))
    trainer = build_trainer(
        config, model, repeat([_clip() if model.reads_clips else _frame(model.input_size)] * batch)
    )
    trainer.max_iter, trainer.storage = 100, EventStorage()
    trainer.before_train()
    return trainer.run_step


def _frame(size: tuple[int, int]) -> dict:
    boxes, masks = boxes_and_masks(size)
    truth = Instances(
        size, gt_classes=torch.arange(OBJECTS), gt_boxes=Boxes(boxes), gt_masks=BitMasks(masks)
    )
    return {"image": torch.randint(256, (3, *size), dtype=torch.uint8), "instances": truth}


def _clip() -> dict:
    boxes = boxes_and_masks()[0] / 512
    return {
        "frames": torch.randint(256, (16, 3, 224, 224), dtype=torch.uint8),
        "clip": torch.arange(16),
        "proposals": {
            "boxes": boxes,
            "scores": torch.ones(OBJECTS),
            "features": torch.randn(OBJECTS, 256),
        },
        "truth": {"boxes": boxes, "instrument": [0] * OBJECTS, "actions": [[1]] * OBJECTS},
        "phase": 1,
        "step": 2,
    }
