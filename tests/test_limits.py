"""Past a limit, the refusal comes from the header or the size alone, so it needs little memory."""

import json
import subprocess
import sys

import pytest
from PIL import Image

CAPPED = """
import resource, sys
from surgscene.cli import main
import surgscene.data.own, surgscene.visualization.contact_sheet
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (in_use + 2**28,) * 2)
sys.exit(main(["check", "--data", "."]))
"""


def coco(side, objects):
    square = {"image_id": 1, "category_id": 1, "segmentation": [[0, 0, 9, 0, 9, 9]]}
    images = [{"id": 1, "file_name": "a.png", "height": side, "width": side}]
    return json.dumps(
        {
            "images": images,
            "categories": [{"id": 1, "name": "x"}],
            "annotations": [square] * objects,
        }
    )


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
@pytest.mark.parametrize(
    "cause", ["100000x100000", "1000 objects", "limit for a label file", "12000x12000"]
)
def test_past_a_limit_the_refusal_fits_under_a_memory_cap(tmp_path, cause):
    labels = tmp_path / "labels.json"
    labels.write_text(
        coco(*{"100000x100000": (100_000, 1), "1000 objects": (64, 5000)}.get(cause, (64, 1)))
    )
    Image.new("1", (12000, 12000) if "12000" in cause else (64, 64)).save(tmp_path / "a.png")
    if "file" in cause:
        with open(labels, "a") as file:
            file.truncate(2**31)
    done = subprocess.run(
        [sys.executable, "-c", CAPPED], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1 and cause in done.stderr and "Traceback" not in done.stderr
