"""Time in a video: sampling by it, and making sense of the stamps that recorders write."""

import math
from bisect import bisect_left

TIME_SLACK = 1e-3  # Seconds; containers round timestamps to this.
LONGEST_PAUSE = 10.0  # Seconds. FFmpeg too takes a longer step in a broadcast's clock for a jump.
_JITTER = 1.0  # Seconds by which a stamp may lie before the last one, and the clock still hold.
_NEAR = 1.0  # Seconds between a gap and the damage that explains it.


class Clock:
    """Ticks `fps` times a second. A tick falls to the first frame at or after it."""

    def __init__(self, fps: float) -> None:
        self.fps, self.passed = fps, 0

    def ticks(self, time: float) -> int:
        """How many ticks fall to the frame at `time`: more than one after a gap."""
        due = max(0, math.floor((time + TIME_SLACK) * self.fps) + 1 - self.passed)
        self.passed += due
        return due


class Timekeeper:
    """Turns stamps into seconds since the start, which always rise.

    Args:
        longest_gap: in seconds. A longer step forward is a jump of the clock, and is closed up.
    """

    def __init__(self, longest_gap: float) -> None:
        self.longest_gap = longest_gap
        self.origin: float | None = None  # The stamp of time 0, which moves with each jump.
        self.last, self.end = -math.inf, 0.0  # When the last frame starts and ends.
        self.jumps: list[float] = []
        self.gaps: list[tuple[float, float]] = []
        self.damaged: list[float] = []

    def time_of(self, stamp: float | None, length: float) -> float:
        """For the next frame, which is shown for `length` seconds."""
        time = self.end
        if stamp is not None:
            self.origin = stamp - time if self.origin is None else self.origin
            stamped = stamp - self.origin
            if self.is_long_past(stamp) or stamped > self.end + self.longest_gap:
                self.jumps.append(time)
                self.origin = stamp - time
            elif stamped > self.last:
                time = max(stamped, 0.0)
        if time - self.end > length / 2:
            self.gaps.append((self.end, time))
        self.last, self.end = time, time + length
        return time

    def is_long_past(self, stamp: float | None) -> bool:
        if stamp is None or self.origin is None:
            return False
        return stamp - self.origin <= self.last - _JITTER

    def note_damage(self) -> None:
        if self.damaged[-1:] != [self.end]:
            self.damaged.append(self.end)

    def lost(self) -> list[tuple[float, float]]:
        """The gaps beside damage. The others are a variable frame rate."""
        times = [*sorted(self.damaged), math.inf]
        return [(a, b) for a, b in self.gaps if times[bisect_left(times, a - _NEAR)] <= b + _NEAR]
