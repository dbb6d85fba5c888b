"""Frame counts and SMPTE timecode, as video editors use them."""

import re
from dataclasses import dataclass
from fractions import Fraction

from chaptering.core.recording import Segment, format_timestamp

_TIMECODE = re.compile(r"(\d\d?):([0-5]\d):([0-5]\d)([:;.])(\d{2,3})")
_TIMELINE_START_HOURS = (1, 10)  # Editors' default, and the broadcast convention.
_FIRST_CUE_RANGE_SECONDS = (-30, 600)  # Relative to the timeline's start.
_HALF_DAY_SECONDS = 12 * 3600


def infer_timeline_origin(first_start: float, hour_seconds: float = 3600) -> float:
    """Return the time of `01:00:00` or `10:00:00` if `first_start` is close to it, and otherwise 0."""
    earliest, latest = _FIRST_CUE_RANGE_SECONDS
    origins = (hours * hour_seconds for hours in _TIMELINE_START_HOURS)
    return next((origin for origin in origins if earliest <= first_start - origin < latest), 0)


def shift_cues(cues: list[Segment], origin: float) -> list[Segment]:
    """Subtract `origin` seconds from the times of `cues`. Earlier times become 0."""

    def shift(time: float) -> float:
        return max(0.0, round(time - origin, 6))

    return [Segment(shift(cue.start), cue.end and shift(cue.end), cue.text, cue.speaker) for cue in cues]


def convert_times_of_day(cues: list[Segment]) -> list[Segment]:
    """Count the starts of `cues` from the first, across midnight and the wrap of a 12-hour clock."""
    converted, origin, previous_start = [], cues[0].start, cues[0].start
    for cue in cues:
        origin -= _HALF_DAY_SECONDS * max(0, round((previous_start - cue.start) / _HALF_DAY_SECONDS))
        previous_start = cue.start
        converted.append(Segment(max(0.0, cue.start - origin), None, cue.text, cue.speaker))
    return converted


def parse_frame_rate(text: str) -> Fraction:
    """Parse `text` such as `25`, `29.97` or `30000/1001` as a timeline frame rate."""
    try:
        rate = Fraction(text) if re.fullmatch(r"[\d./]{1,20}", text) else Fraction(0)
    except (ValueError, ZeroDivisionError):
        rate = Fraction(0)
    if not 0 < rate < 1000:
        raise ValueError(f"{text!r} is not a frame rate, such as 25, 29.97 or 30000/1001")
    return round_frame_rate(rate)


def round_frame_rate(rate: Fraction) -> Fraction:
    """Return the timeline rate nearest to `rate`: an integer, or 1000/1001 of one."""
    integer_rate = max(1, round(rate))
    candidates = [
        Fraction(integer_rate),
        *([Fraction(integer_rate * 1000, 1001)] if integer_rate % 6 == 0 else []),
    ]
    return min(candidates, key=lambda candidate: abs(candidate - rate))


@dataclass(frozen=True)
class Timebase:
    """A timeline's frame rate, and the frame at which it starts."""

    rate: Fraction
    drop_frame: bool = False
    start_frame: int = 0

    @classmethod
    def from_timecode(cls, timecode: str, rate: Fraction) -> "Timebase":
        drop_frame = rate.denominator == 1001 and round(rate) % 30 == 0 and ";" in timecode
        return cls(rate, drop_frame, cls(rate, drop_frame).parse_timecode(timecode))

    @property
    def nominal_rate(self) -> int:
        return round(self.rate)

    @property
    def _dropped_per_minute(self) -> int:
        """The number of labels that drop-frame timecode skips each minute, except every tenth."""
        return self.nominal_rate // 15 if self.drop_frame else 0

    def to_frames(self, seconds: float) -> int:
        return round(Fraction(seconds) * self.rate)

    def parse_timecode(self, timecode: str) -> int:
        if not (match := _TIMECODE.fullmatch(timecode.strip())):
            raise ValueError(f"{timecode!r} is not a timecode, such as 01:00:00:00")
        minutes = int(match[1]) * 60 + int(match[2])
        label_count = (minutes * 60 + int(match[3])) * self.nominal_rate + int(match[5])
        return label_count - self._dropped_per_minute * (minutes - minutes // 10)

    def format_timecode(self, frame: int) -> str:
        frames_per_minute = 60 * self.nominal_rate - self._dropped_per_minute
        ten_minute_count, remainder = divmod(frame, 10 * frames_per_minute + self._dropped_per_minute)
        label_count = frame + self._dropped_per_minute * (
            9 * ten_minute_count + max(0, remainder - self._dropped_per_minute) // frames_per_minute
        )
        second, label = divmod(label_count, self.nominal_rate)
        return f"{format_timestamp(second)}{';' if self.drop_frame else ':'}{label:02}"
