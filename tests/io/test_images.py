import numpy as np
import pytest
from helpers import noise
from hypothesis import given
from hypothesis.extra.numpy import array_shapes, arrays
from PIL import Image
from pycocotools import mask as coco_mask

from surgscene.errors import UserError
from surgscene.io import rle
from surgscene.io.images import image_size, read_image, read_label_values, resize_frame


def test_grey_16_bit_and_rgba_images(tmp_path):
    colour = noise()
    grey = colour[..., 0]
    cases = [
        (grey, grey[..., None]),
        (grey.astype(np.uint16) * 257, grey[..., None]),
        (np.dstack([colour, grey]), colour),
    ]
    for stored, expected in cases:
        Image.fromarray(stored).save(tmp_path / "é x.png")
        assert (read_image(tmp_path / "é x.png") == expected).all()


@pytest.mark.parametrize("name", ["turned.png", "turned.jpg"])
def test_a_rotated_image_is_upright(tmp_path, name):
    picture, exif = np.zeros((32, 64, 3), np.uint8), Image.Exif()
    picture[:16, :16], exif[0x0112] = 255, 6
    Image.fromarray(picture).save(tmp_path / name, exif=exif)
    frame = read_image(tmp_path / name)
    assert frame.shape[:2] == image_size(tmp_path / name) == (64, 32)
    assert frame[4, -4].min() > 200 > frame[4, 4].max()


@pytest.mark.parametrize(
    ("kept", "cause"), [(0, "0 bytes"), (2000, "truncated"), (None, "symbolic link")]
)
def test_a_broken_image_is_named(tmp_path, kept, cause):
    path = tmp_path / "frame.jpg"
    Image.fromarray(noise(200, 200)).save(path)
    path.write_bytes(b"../train/1_100.jpg" if kept is None else path.read_bytes()[:kept])
    with pytest.raises(UserError, match=rf"frame\.jpg.*{cause}"):
        read_image(path)


def test_an_image_above_the_limit_is_refused_from_its_header(tmp_path):
    Image.new("1", (9000, 9000)).save(tmp_path / "huge.png")
    with pytest.raises(UserError, match="9000x9000"):
        read_image(tmp_path / "huge.png")


def test_a_palette_label_image_gives_its_indices(tmp_path):
    image = Image.fromarray(np.array([[0, 1]], np.uint8)).convert("P")
    image.putpalette([0, 0, 0, 255, 0, 0])
    image.save(tmp_path / "labels.png")
    assert read_label_values(tmp_path / "labels.png").tolist() == [[0, 1]]


def test_shrinking_does_not_alias():
    stripes = np.zeros((900, 900, 3), np.uint8)
    stripes[:, ::2] = 254
    assert np.abs(resize_frame(stripes, (100, 100)).astype(int) - 127).max() <= 1


@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=90)))
def test_rle_round_trips_in_both_forms(mask):
    encoded = rle.encode(mask)
    assert np.array_equal(rle.decode(encoded), mask)
    assert np.array_equal(coco_mask.decode(encoded), mask)
    plain = encoded | {"counts": rle.run_lengths(encoded["counts"]).tolist()}
    assert rle.standardise(plain, *mask.shape) == encoded
