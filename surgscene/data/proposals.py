"""A folder of proposals: one safetensors file per video, and the detector that made them."""

from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

import torch
from torch import Tensor

from ..errors import UserError, abridge
from ..io.files import PathLike
from ..io.tensor_file import read_header, read_tensors, write_tensors
from ..structures.tasks import Record

FORMAT_VERSION = 1
# Boxes are corners as fractions of the frame. `is_truth` marks a labelled box, with the features
# of the query nearest to it; only training reads those.
COLUMNS = ("boxes", "scores", "classes", "features", "is_truth")

FrameProposals = dict[str, Tensor]


class ProposalFolder:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder)
        self.detector_file = self.folder / "detector" / "model.safetensors"

    def path(self, video: str) -> Path:
        return self.folder / f"{quote(video, safe=' ')}.safetensors"

    def write(self, video: str, frames: dict[int, FrameProposals], detector: str) -> None:
        tensors = {name: torch.cat([frame[name] for frame in frames.values()]) for name in COLUMNS}
        tensors["frames"] = torch.tensor(list(frames))
        tensors["counts"] = torch.tensor([len(frame["boxes"]) for frame in frames.values()])
        write_tensors(
            self.path(video),
            "proposals",
            FORMAT_VERSION,
            {"video": video, "detector": detector},
            tensors,
        )

    def read(self, video: str) -> dict[int, FrameProposals]:
        if not self.path(video).exists():
            return {}
        return _read(self.path(video), self.path(video).stat().st_mtime_ns)

    def detector(self, expected: str | None = None) -> str | None:
        """The fingerprint that all files share; None for an empty folder."""
        for path in sorted(self.folder.glob("*.safetensors")):
            found = read_header(path, "proposals", FORMAT_VERSION)["detector"]
            if found != (expected or found):
                raise UserError(f"{path} comes from another detector ({found}, not {expected}).")
            expected = found
        return expected

    def require(self, records: list[Record]) -> None:
        for video in dict.fromkeys(record["video"] for record in records):
            stored = self.read(video)
            if missing := [
                r["frame"] for r in records if r["video"] == video and r["frame"] not in stored
            ]:
                fault = f"lacks frames {abridge(missing)}" if stored else "does not exist"
                raise UserError(
                    f"{self.path(video)} {fault}. Write the proposals with `surgscene propose`."
                )


@lru_cache(maxsize=256)
def _read(path: Path, _modified: int) -> dict[int, FrameProposals]:
    read_header(path, "proposals", FORMAT_VERSION)
    tensors = read_tensors(path)
    columns = [tensors[name].split(tensors["counts"].tolist()) for name in COLUMNS]
    rows = zip(tensors["frames"].tolist(), *columns, strict=True)
    return {frame: dict(zip(COLUMNS, values, strict=True)) for frame, *values in rows}
