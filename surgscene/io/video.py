"""Reading videos as recorders write them, with their true times."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, partial
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import av
import numpy as np

from ..errors import UserError, abridge
from .images import check_size
from .video_time import LONGEST_PAUSE, Timekeeper

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".wmv", ".asf", ".flv", ".ogv"),
    *(".mpg", ".mpeg", ".vob", ".m2v", ".ts", ".mts", ".m2ts", ".m2t", ".mxf", ".dv"),
    *(".h264", ".264", ".h265", ".hevc"),
}
TIMEOUT = 10  # Seconds for which a server may be silent.
_COVER_PICTURE = av.stream.Disposition.attached_pic
_NOTICEABLE = 0.5  # Seconds. Less is lost wherever two recordings were joined.
_CUT_SHORT = 1.0  # Seconds by which a file may end before its stated length.
# Bytes between two packets beyond which some were skipped as unreadable. MP4's lie in any order.
_OVERHEAD, _USUAL_OVERHEAD = {"matroska": 512, "mov": math.inf}, 2**14
_MPEG_CLOCK = 2**33 / 90_000  # Seconds after which its stamps wrap round.
# A recorder's tags may be in any encoding. PyAV 19 has no such option, and does not mind.
_ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if "metadata_errors" in (av.open.__doc__ or "") else {}
)

Timed = tuple[float, Any]  # Seconds, and PyAV's picture.


@dataclass
class Frame:
    index: int
    time: float | None  # Seconds since the start; None for a still image.
    convert: Callable[[], np.ndarray]
    file: str = ""
    pixel_aspect: float = 1.0  # A pixel's width over its height, when the frame is upright.

    @cached_property
    def rgb(self) -> np.ndarray:
        """Upright uint8 [H, W, 3]. Only frames that are asked for this pay for it."""
        return self.convert()


class Video:
    """An open file or URL. Iterates once over what decodes, and closes.

    Attributes:
        duration: in seconds, as far as the header tells; after the last frame, exactly.
        size: in bytes, unless the source is a stream.
        damage: after the last frame, what is missing, if anything.
        notes: what else the user should know.
    """

    def __init__(self, source: Path | str | IO[bytes], name: str = "The stream") -> None:
        self.name = str(source) if isinstance(source, Path) else name
        self.container = container = _open(source, self.name)
        self.damage, self.notes = "", list[str]()
        streams = [s for s in container.streams.video if not s.disposition & _COVER_PICTURE]
        if not streams:
            container.close()
            raise UserError(f"{self.name} holds no video.")
        best = container.streams.best("video")
        self.stream = stream = best if best in streams else streams[0]
        if len(streams) > 1:
            self.notes.append(
                f"{self.name} has {len(streams)} video streams. The default one was read, which is "
                f"{stream.width}x{stream.height}."
            )
        self.rate = float(stream.average_rate or stream.guessed_rate or 25)
        self._format = container.format.name.partition(",")[0]
        is_playlist = self._format in ("hls", "dash")  # Even a live one has a size.
        self.size = container.size if (container.size or 0) > 0 and not is_playlist else None
        self._start = float((stream.start_time or 0) * stream.time_base)
        self._clock_may_jump = bool(container.format.flags & av.format.Flags.ts_discont.value)
        self.duration = self._stated_duration()
        self._reached = 0.0  # The latest stamp of any stream.
        self._broken, self._failure = 0, ""

    def close(self) -> None:
        self.container.close()

    def _stated_duration(self) -> float | None:
        stream, seconds = self.stream, (self.container.duration or 0) / av.time_base
        if self._format == "avi" and stream.frames:
            return float(stream.frames * stream.time_base)  # FFmpeg fits the other to a cut file.
        seconds = float(stream.duration * stream.time_base) if stream.duration else seconds
        wraps = self._clock_may_jump and self._start + seconds > _MPEG_CLOCK
        return seconds if seconds > 0 and not wraps else None

    def __iter__(self) -> Iterator[Frame]:
        longest = (
            LONGEST_PAUSE if self._clock_may_jump else (self.duration or math.inf) + _CUT_SHORT
        )
        keeper, index = Timekeeper(longest), -1
        with self.container:
            for index, (time, picture) in enumerate(_deinterlaced(self._timed(keeper))):
                check_size(self.name, picture.height, picture.width)
                aspect = float(self.stream.sample_aspect_ratio or 1)
                turns = round(picture.rotation / 90)
                upright = partial(_upright, picture, turns)
                yield Frame(index, time, upright, pixel_aspect=1 / aspect if turns % 2 else aspect)
            if index < 0:
                raise UserError(f"{self.name} has no frame that decodes.")
            self._sum_up(keeper)

    def _timed(self, keeper: Timekeeper) -> Iterator[Timed]:
        # AVI stores only the order of decoding, from which FFmpeg guesses B-frames' times wrongly.
        by_arrival, unit = self._format == "avi", self.stream.time_base
        for picture in self._decoded(keeper):
            stamp = picture.dts if by_arrival or picture.pts is None else picture.pts
            length = float(picture.duration * unit) if picture.duration else 1 / self.rate
            if keeper.origin is None and self._broken:  # The frames before this one are lost.
                keeper.origin = self._start
            seconds = None if stamp is None else float(stamp * unit)
            if self._broken and not self._clock_may_jump and keeper.is_long_past(seconds):
                continue  # The decoder held it back while it got over the damage.
            yield keeper.time_of(seconds, length), picture
            if picture.is_corrupt:
                self._broken += 1
                keeper.note_damage()

    def _decoded(self, keeper: Timekeeper) -> Iterator[Any]:
        for packet in self._packets(keeper):
            try:
                yield from self.stream.decode(packet)
            except av.FFmpegError:
                self._broken += 1
                keeper.note_damage()

    def _packets(self, keeper: Timekeeper) -> Iterator[Any]:
        """The video's packets, and None to end them. All streams' show what was skipped or cut."""
        # Most readers pass over damage in silence, and the gap looks like a variable frame rate.
        overhead, read_to = _OVERHEAD.get(self._format, _USUAL_OVERHEAD), 0
        try:
            for packet in self.container.demux():
                if not packet.size:
                    continue
                if packet.pos is not None:
                    if read_to and packet.pos - read_to > overhead:
                        keeper.note_damage()
                    read_to = max(read_to, packet.pos) + packet.size
                if packet.pts is not None:
                    end = (packet.pts + (packet.duration or 0)) * packet.time_base
                    self._reached = max(self._reached, float(end))
                if packet.stream_index == self.stream.index:
                    if packet.is_corrupt:
                        keeper.note_damage()
                    yield packet
        except av.FFmpegError as error:
            self._failure = str(error.strerror)
        yield None

    def _sum_up(self, keeper: Timekeeper) -> None:
        faults, stated = [], self.duration
        # Only these two state the picture's length. Others may state the sound's, which is longer.
        reached = keeper.end if self._format in ("mov", "avi") else max(keeper.end, self._reached)
        self.duration = round(keeper.end, 6)
        if stated and reached + _CUT_SHORT < stated and not self._clock_may_jump:
            self.duration = stated
            faults.append(
                f"is cut short: {stated - keeper.end:.1f} of its {stated:.1f} s are missing"
            )
        elif self._failure:
            faults.append(f"could not be read past {keeper.end:.1f} s: {self._failure}")
        lost = keeper.lost()
        seconds = sum(end - start for start, end in lost)
        if seconds >= _NOTICEABLE:
            faults.append(
                f"is damaged: {seconds:.1f} of its {self.duration:.1f} s are missing, from "
                f"{lost[0][0]:.1f} s on"
            )
        elif self._broken and not faults:
            faults.append(f"is damaged: {self._broken} of its frames do not decode whole")
        self.damage = f"{self.name} {', and '.join(faults)}." if faults else ""
        if keeper.jumps:
            self.notes.append(
                f"The clock of {self.name} jumps at {abridge(f'{t:.1f} s' for t in keeper.jumps)}. "
                "Times count on as if it did not."
            )


def _open(source: Path | str | IO[bytes], name: str) -> Any:
    try:
        if isinstance(source, Path):
            # A file may be a playlist that names other hosts. As `options`, this would also go to
            # each stream, which crashes the process in formats that find their streams late.
            local = {"protocol_whitelist": "file"}
            return av.open(f"file:{source}", container_options=local, **_ANY_TAGS)
        return av.open(source, timeout=TIMEOUT, **_ANY_TAGS)
    except av.FFmpegError as error:
        # Without the cause, whose text holds the URL.
        raise UserError(f"{name} cannot be opened as a video: {error.strerror}.") from None


def _upright(picture: Any, turns: int) -> np.ndarray:
    return np.ascontiguousarray(np.rot90(picture.to_ndarray(format="rgb24"), turns))


def _deinterlaced(pictures: Iterable[Timed]) -> Iterator[Timed]:
    """A filter takes one size and format, so each stretch of the video gets its own."""
    for _, stretch in groupby(pictures, lambda x: (x[1].width, x[1].height, x[1].format.name)):
        graph, times = None, deque[float]()
        for time, picture in stretch:
            if graph is None and picture.interlaced_frame:
                graph = _yadif(picture)
            times.append(time)
            for done in [picture] if graph is None else _filtered(graph, picture):
                yield times.popleft(), done
        for done in [] if graph is None else _filtered(graph, None):
            yield times.popleft(), done


def _yadif(like: Any) -> Any:
    graph = av.filter.Graph()
    source = graph.add_buffer(
        width=like.width, height=like.height, format=like.format, time_base=Fraction(1, 1000)
    )
    graph.link_nodes(source, graph.add("yadif"), graph.add("buffersink")).configure()
    return graph


def _filtered(graph: Any, picture: Any) -> Iterator[Any]:
    graph.push(picture)
    while True:
        try:
            yield graph.pull()
        except (BlockingIOError, EOFError):
            return
