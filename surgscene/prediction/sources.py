"""What `predict` reads: folders of images, video files, cameras and streams."""

import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path

import cv2

from ..data.video import VIDEO_SUFFIXES, Frame, Video
from ..errors import UserError
from ..images import IMAGE_SUFFIXES, list_files, read_image, trailing_number


@dataclass
class Source:
    """One sequence of frames. `name` is the `video` of its predictions."""

    name: str
    images: list[Path] = field(default_factory=list)
    file: Path | None = None
    address: str | None = None  # camera:N or a stream's URL
    rate: float = 25.0
    duration: float | None = None
    faults: list[str] = field(default_factory=list)

    def frames(self) -> Iterator[Frame]:
        """What can be read; what cannot is added to `faults`."""
        try:
            if self.images:
                yield from self._images()
            elif self.address and self.address.startswith("camera:"):
                yield from _camera(self.address)
            else:
                video = Video(self.file or str(self.address))
                self.rate, self.duration = video.rate, video.duration
                for frame in video:
                    frame.file = self.file.name if self.file else self.name
                    yield frame
                self.faults += [video.damage] if video.damage else []
        except UserError as error:
            self.faults.append(str(error))

    def _images(self) -> Iterator[Frame]:
        for position, path in enumerate(self.images):
            number = trailing_number(path)
            try:
                frame = Frame(
                    position if number is None else number,
                    None,
                    partial(read_image, path),
                    path.name,
                )
                frame.rgb  # noqa: B018  # Read here, so that one bad image stops no other.
                yield frame
            except UserError as error:
                self.faults.append(str(error))


def _camera(address: str) -> Iterator[Frame]:
    capture = cv2.VideoCapture(int(address.removeprefix("camera:")))
    start = None
    try:
        for index in count():
            works, picture = capture.read()
            if not works:
                raise UserError(f"{address} {'stopped giving' if index else 'gives no'} frames.")
            start = start or time.monotonic()
            yield Frame(
                index,
                time.monotonic() - start,
                partial(cv2.cvtColor, picture, cv2.COLOR_BGR2RGB),
                address,
            )
    finally:
        capture.release()


def find_sources(inputs: Sequence[str], skip: Path) -> tuple[list[Source], list[str]]:
    """The sources, and the inputs that are none. Nothing under `skip`, the output, is read."""
    sources: list[Source] = []
    faults, files = [], []
    for text in inputs:
        path = Path(text)
        if re.fullmatch(r"camera:\d+|[a-z]+://.+", text):
            # Never the URL, which may hold a password.
            sources.append(Source(f"live{len(sources) + 1}", address=text))
        elif path.is_dir():
            found = [
                p
                for p in list_files(path, IMAGE_SUFFIXES | VIDEO_SUFFIXES)
                if not p.resolve().is_relative_to(skip.resolve() / "overlays")
                and not p.resolve().is_relative_to(skip.resolve() / "coco")
            ]
            files += found
            faults += [] if found else [f"{path} holds no image and no video."]
        elif path.exists():
            files.append(path)
        else:
            faults.append(f"{path} does not exist.")

    # By an image's folder, or by the video itself.
    groups: dict[Path, list[Path]] = defaultdict(list)
    for path in dict.fromkeys(Path(os.path.abspath(path)) for path in files):
        groups[path.parent if path.suffix.lower() in IMAGE_SUFFIXES else path].append(path)
    for (key, paths), name in zip(groups.items(), _short_names(list(groups)), strict=True):
        sources.append(Source(name, images=paths) if key.is_dir() else Source(name, file=key))
    return sources, faults


def _short_names(paths: list[Path]) -> list[str]:
    """A folder's name or a video's stem, with as many parents as tell it from the others."""
    options = [
        [
            Path(*path.parts[-depth:-1], path.name if path.is_dir() or full else path.stem)
            .as_posix()
            .lstrip("/")
            or "images"
            for full in (False, True)
            for depth in range(1, len(path.parts) + 1)
        ]
        for path in paths
    ]
    uses = Counter(name.casefold() for names in options for name in set(names))
    return [
        next((name for name in names if uses[name.casefold()] == 1), names[-1]) for names in options
    ]
