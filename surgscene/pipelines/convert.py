"""From an official checkpoint to a model file."""

from pathlib import Path

from detectron2.data.datasets.builtin_meta import COCO_CATEGORIES

from ..config import get_config, literal, plain
from ..errors import UserError
from ..io.files import reading
from ..modeling.model_file import load_exactly, save_model
from ..modeling.parts import build, describe
from ..modeling.weights.loading import local_file, read_weights
from ..modeling.weights.official import recognise, translate


def convert(source: str, output: Path, classes: list[str] | None = None) -> tuple[str, list[str]]:
    """Gives the recipe that the checkpoint was recognised as, and the class names stored."""
    _, state = read_weights(local_file(source))
    recipe = recognise(state, source)
    state = translate(state, source)
    with reading(source, "a whole checkpoint"):
        count = len(state["network.decoder.class_head.bias"]) - (recipe == "mask2former_r50")
    coco = [category["name"] for category in COCO_CATEGORIES if category["isthing"]]
    classes = classes or (
        coco if count == len(coco) else [f"class {index}" for index in range(count)]
    )
    if len(set(classes)) != count or len(classes) != count:
        raise UserError(
            f"{source} has {count} classes, but {len(set(classes))} different names were given."
        )
    config = get_config(f"endoscapes/{recipe}")
    config.model.classes = literal(classes)
    spec = describe(plain(config.model))
    model = build(spec)
    load_exactly(model, state, source)
    save_model(output, spec, model.state_dict(), converted_from=Path(source).name)
    return recipe, classes
