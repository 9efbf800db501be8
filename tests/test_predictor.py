import numpy as np
import pytest
import torch
from helpers import model_of, noise, shake

from surgscene import Predictor, UserError
from surgscene.data.datasets import load_dataset
from surgscene.data.inputs import frame_input
from surgscene.data.mapper import FrameMapper
from surgscene.images import read_image
from surgscene.modeling.meta_arch.query import Geometry


@pytest.mark.parametrize("size", [(1, 1), (33, 7), (481, 853), (2160, 3840)])
def test_results_have_the_frames_size(segmenter, size):
    found = Predictor(segmenter, threshold=0, max_instances=4)(noise(*size))["instances"]
    assert found.pred_masks.shape == (4, *size) and found.pred_masks.dtype == torch.bool
    assert (found.pred_boxes.tensor <= torch.tensor(size[::-1] * 2)).all()
    assert found.scores.tolist() == sorted(found.scores.tolist(), reverse=True)


def test_a_higher_threshold_keeps_the_better_part(segmenter):
    everything = Predictor(segmenter, threshold=0)(noise())["instances"].scores
    cut = everything[3].item() - 1e-6
    assert torch.equal(
        Predictor(segmenter, threshold=cut)(noise())["instances"].scores,
        everything[everything >= cut],
    )
    assert Predictor(segmenter, threshold=0.99)(noise())["instances"].pred_masks.shape == (
        0,
        48,
        64,
    )


def test_validation_and_prediction_see_the_same_tensor(segmenter):
    record, predictor = load_dataset("generated_scenes_val").records[0], Predictor(segmenter)
    predicted = predictor.prepare(read_image(record["file_name"]))
    assert torch.equal(FrameMapper(predictor.model.input_size)(record)["image"], predicted["image"])


@pytest.mark.parametrize(
    "recipe", ["generated/tafe_tiny", "endoscapes/tafe_r50", "endoscapes/tafe_rt"]
)
def test_tuning_for_inference_keeps_the_result(recipe):
    model = shake(model_of(recipe, "model.input_size=[64,96]"), 0.005).eval()
    with torch.no_grad():
        plain = model([frame_input(noise(), (64, 96))])[0]["instances"]
    tuned = Predictor(model, threshold=0, mixed_precision=False)(noise())["instances"]
    torch.testing.assert_close(tuned.scores, plain.scores, atol=1e-3, rtol=0)


def test_semantic_outputs():
    both = Predictor.from_config("generated/tafe_tiny", overrides=["model.sem_seg=true"])(noise())
    assert both["sem_seg"].shape == (4, 48, 64) and "instances" in both
    result = Predictor.from_config("generated/tafe_semantic_tiny")(noise())
    regions = result["instances"]
    assert torch.equal(
        (regions.pred_masks * regions.pred_classes[:, None, None]).sum(0),
        result["sem_seg"].argmax(0),
    )


def test_padding_moves_neither_masks_nor_boxes():
    geometry = Geometry(padded=(64, 64), image=(40, 60), frame=(80, 180))
    logits = -torch.ones(1, 16, 16)
    logits[0, 2:5, 3:9] = 1  # Rows 8 to 20 and columns 12 to 36 of the image.
    rows, columns = geometry.masks_to_frame(logits)[0].nonzero().T
    assert [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] == [36, 16, 108, 40]
    assert geometry.boxes_to_frame(torch.tensor([[24, 14, 24, 12]]) / 64).tensor.tolist() == [
        [36, 16, 108, 40]
    ]


@pytest.mark.parametrize(
    "frame", [np.zeros((8, 8, 3)), np.zeros((8, 8), np.uint8), np.zeros((0, 8, 3), np.uint8)]
)
def test_a_frame_of_the_wrong_kind_is_refused(segmenter, frame):
    with pytest.raises(UserError, match="frame"):
        Predictor(segmenter)(frame)


def test_a_flipped_view_of_an_array_is_a_frame(segmenter):
    predictor, view = Predictor(segmenter, threshold=0), noise(64, 96)[..., ::-1]
    assert torch.equal(
        predictor(view)["instances"].scores, predictor(view.copy())["instances"].scores
    )
