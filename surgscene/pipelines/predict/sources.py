"""What `predict` reads: folders of images, video files, cameras and streams."""

import hashlib
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path, PurePosixPath
from urllib.parse import unquote, urlsplit
from urllib.request import url2pathname

import cv2

from ...errors import UserError, abridge, without_secrets
from ...io.download import downloaded
from ...io.files import file_digest, reading
from ...io.images import IMAGE_SUFFIXES, list_files, read_image, trailing_number
from ...io.video import VIDEO_SUFFIXES, Frame, Video

_URL = re.compile(r"\s*([a-z][a-z0-9+]+)(://.+?)\s*", re.IGNORECASE | re.DOTALL)
# These carry no files, and their sender may accept only one connection.
_BARE_TRANSPORTS = ("tcp", "udp", "rtp", "srt", "unix")


@dataclass
class Source:
    """One sequence of frames.

    Attributes:
        names: for the `video` of its predictions, from the best to the most telling.
        file: the `file` of a video's predictions.
        address: a video's path or URL, or camera:N. Never shown, since it may hold a password.
        digests: of its files, by name. A live source has none.
    """

    names: list[str]
    images: list[Path] = field(default_factory=list)
    file: str = ""
    address: Path | str = ""
    digests: dict[str, str] = field(default_factory=dict)
    needs_download: bool = False
    rate: float = 25.0
    duration: float | None = None
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def is_live(self) -> bool:
        return not self.digests

    def frames(self) -> Iterator[Frame]:
        """What can be read; what cannot is added to `faults`."""
        try:
            if self.images:
                yield from self._images()
            elif isinstance(self.address, str) and self.address.startswith("camera:"):
                yield from _camera(self.address)
            elif self.needs_download:
                with downloaded(str(self.address)) as file:
                    yield from self._video(Video(file, self.file))
            else:
                yield from self._video(Video(self.address, self.file))
        except Exception as error:  # Whatever one input does to a decoder, the others go on.
            self.add_fault(error)

    def add_fault(self, error: Exception) -> None:
        cause = getattr(error, "strerror", None) or repr(error)
        if not isinstance(error, UserError):
            error = UserError(f"{self.file or self.name} failed: {cause}.")
        self.faults.append(str(error))

    def _video(self, video: Video) -> Iterator[Frame]:
        self.rate, self.duration = video.rate, video.duration
        for frame in video:
            frame.file = self.file
            yield frame
        self.duration, self.notes = video.duration, video.notes
        self.faults += [video.damage] if video.damage else []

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


@dataclass
class Inputs:
    sources: list[Source] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # Of the inputs that are no source.
    notes: list[str] = field(default_factory=list)


def find_sources(inputs: Sequence[str], output: Path) -> Inputs:
    """Nothing that the job writes under `output` is read."""
    found, files = Inputs(), []
    for text in inputs:
        url = _URL.fullmatch(text)
        try:
            if url and url[1].lower() == "file":
                files += _files_at(Path(url2pathname(urlsplit(text.strip()).path)), output, found)
            elif url or re.fullmatch(r"camera:\d+", text):
                live_name = f"live{len(found.sources) + 1}"
                found.sources.append(_remote(url[1].lower() + url[2] if url else text, live_name))
            else:
                files += _files_at(Path(text), output, found)
        except (UserError, OSError, ValueError) as error:
            found.faults.append(without_secrets(str(error)))

    # By an image's folder, or by the video itself.
    groups: dict[Path, dict[Path, str]] = defaultdict(dict)
    for path in dict.fromkeys(Path(os.path.abspath(path)) for path in files):
        try:
            with reading(path, "an input"):
                digest = file_digest(path)
            groups[path.parent if path.suffix.lower() in IMAGE_SUFFIXES else path][path] = digest
        except UserError as error:
            found.faults.append(str(error))
    for (key, paths), names in zip(groups.items(), _names(list(groups)), strict=True):
        digests = {path.name: digest for path, digest in paths.items()}
        found.sources.append(
            Source(names, images=list(paths), digests=digests)
            if key.is_dir()
            else Source(names, file=key.name, address=key, digests=digests)
        )
    return found


def _files_at(path: Path, output: Path, found: Inputs) -> list[Path]:
    if path.is_file():
        return [path]
    if not path.is_dir():
        raise UserError(f"{path} {'is no file or folder' if path.exists() else 'does not exist'}.")
    output = output.resolve()
    usable, others = [], []
    for file in list_files(path):
        if any(file.resolve().is_relative_to(output / part) for part in ("overlays", "coco")):
            continue
        if file.suffix.lower() in IMAGE_SUFFIXES | VIDEO_SUFFIXES and not file.is_fifo():
            usable.append(file)
        elif file.parent.resolve() != output:
            others.append(file.relative_to(path))
    if others:
        found.notes.append(
            f"Passed over {len(others)} files in {path} that are not named as images or videos "
            f"are: {abridge(others, 3)}. A file that is given by its name is always tried."
        )
    if not usable:
        raise UserError(f"{path} holds no image and no video.")
    return usable


def _remote(address: str, live_name: str) -> Source:
    """A URL is a recording if its server tells its length or size."""
    live = Source([live_name], file=live_name, address=address)
    if address.startswith((*_BARE_TRANSPORTS, "camera:")):
        return live
    with closing(Video(address, without_secrets(address))) as video:
        if not video.duration and not video.size:
            return live
        file = PurePosixPath(unquote(urlsplit(address).path)).name.lstrip(".") or "video"
        place = hashlib.sha256(without_secrets(address).encode()).hexdigest()[:12]
        digests = {file: f"{video.size or 0}-{video.duration}-{place}"}
        source = Source([Path(file).stem, file], file=file, address=address, digests=digests)
        try:
            next(iter(video))
        except UserError:  # Its index may be at its end, from where the server cannot go back.
            source.needs_download = address.startswith("http")
    return source


def _names(paths: list[Path]) -> list[list[str]]:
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
        [name for name in names if uses[name.casefold()] == 1] or names[-1:] for names in options
    ]
