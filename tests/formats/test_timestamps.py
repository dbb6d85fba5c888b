from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chaptering.formats.timecode import Timebase, parse_frame_rate
from chaptering.formats.timestamps import format_short_timestamp, format_timestamp_ms, parse_timestamp

NTSC_RATE = Fraction(30000, 1001)


@pytest.mark.parametrize(
    ("text", "seconds"),
    {
        "62": 62,
        "1:02": 62,
        " 01:02.5 ": 62.5,
        "75:00": 4500,
        "1:02:03,400": 3723.4,
        "1h2m3s": 3723,
        "2.5s": 2.5,
    }.items(),
)
def test_parse_timestamp_accepts_format_variants(text, seconds):
    assert parse_timestamp(text) == seconds


@pytest.mark.parametrize("text", ["", "soon", "1:75", "1:60:00", "-5", "nan", "1e3", "1:2:3:4"])
def test_parse_timestamp_rejects_invalid_text(text):
    with pytest.raises(ValueError, match="is not a time"):
        parse_timestamp(text)


def test_timestamp_formatters_round_at_unit_boundaries():
    assert [format_short_timestamp(time) for time in (0, 9.9, 59.9999999, 3723)] == [
        "0:00",
        "0:09",
        "1:00",
        "1:02:03",
    ]
    assert format_timestamp_ms(3599.9996, ",") == "01:00:00,000"


@pytest.mark.parametrize(
    ("frame", "timecode"),
    [(1799, "00:00:59;29"), (1800, "00:01:00;02"), (17982, "00:10:00;00"), (107892, "01:00:00;00")],
)
def test_format_timecode_skips_drop_frame_labels(frame, timecode):
    assert Timebase(NTSC_RATE, drop_frame=True).format_timecode(frame) == timecode


@given(st.integers(0, 4_000_000), st.sampled_from([NTSC_RATE, 2 * NTSC_RATE]), st.booleans())
def test_timecode_round_trips_for_ntsc_rates(frame, rate, drop_frame):
    timebase = Timebase(rate, drop_frame)
    assert timebase.parse_timecode(timebase.format_timecode(frame)) == frame


def test_parse_frame_rate_returns_exact_fraction():
    assert [parse_frame_rate(text) for text in ("25", "29.97", "30000/1001", "23.98")] == [
        25,
        NTSC_RATE,
        NTSC_RATE,
        NTSC_RATE * 4 / 5,
    ]
