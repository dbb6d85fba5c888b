"""Plots a video's level scores and selected segments as SVG."""

import math
from collections.abc import Iterator, Sequence

from chaptering.core.recording import Highlights, Span, format_timestamp

_MARGIN_PIXELS, _WIDTH_PIXELS = 80, 1080
_ROW_PIXELS, _GAP_PIXELS = 56, 16
_LEVEL_COLOR, _REEL_COLOR, _AXIS_COLOR = "#5b7fa6", "#e07b1a", "#333"
_TICK_SECONDS = (1, 5, 10, 30, 60, 120, 300, 600, 1800, 3600, 7200, 21600)
_MAX_TICKS = 12


def render_highlights_svg(highlights: Highlights, duration: float) -> str:
    """Plot the reel and each level as rows on an axis of `duration` seconds. Bar height shows the score."""
    rows = {
        "reel": highlights.segments,
        "events": highlights.events,
        "shots": highlights.shots,
        "frames": highlights.frames,
    }
    x_scale, bottom = _WIDTH_PIXELS / duration, len(rows) * (_ROW_PIXELS + _GAP_PIXELS)
    scores = [span.score for spans in rows.values() for span in spans]
    size = f'width="{_WIDTH_PIXELS + 1.5 * _MARGIN_PIXELS:g}" height="{bottom + 30}"'
    elements = [
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<g transform="translate({_MARGIN_PIXELS})">',
    ]
    for span in highlights.segments:
        extent = _format_extent(span, x_scale)
        elements.append(f'<rect {extent} height="{bottom}" fill="{_REEL_COLOR}" opacity="0.15"/>')
    for row, (name, spans) in enumerate(rows.items(), 1):
        baseline_y = row * (_ROW_PIXELS + _GAP_PIXELS)
        elements.append(
            f'<text x="-10" y="{baseline_y - _ROW_PIXELS / 3:.0f}" text-anchor="end">{name}</text>'
        )
        elements.append(f'<g class="{name}" fill="{_REEL_COLOR if name == "reel" else _LEVEL_COLOR}">')
        elements += [*_render_bars(spans, x_scale, baseline_y, min(scores), max(scores)), "</g>"]
    for start in highlights.chapter_starts[1:]:
        elements.append(
            f'<path d="M{start * x_scale:.1f} 0V{bottom}" stroke="{_AXIS_COLOR}" stroke-dasharray="4"/>'
        )
    tick_seconds = next(seconds for seconds in _TICK_SECONDS if duration / seconds <= _MAX_TICKS)
    for time in range(0, math.floor(duration) + 1, tick_seconds):
        elements.append(f'<path d="M{time * x_scale:.1f} {bottom}v5" stroke="{_AXIS_COLOR}"/>')
        elements.append(
            f'<text x="{time * x_scale:.1f}" y="{bottom + 20}" text-anchor="middle">'
            f"{format_timestamp(time)}</text>"
        )
    return "\n".join([*elements, "</g></svg>\n"])


def _render_bars(
    spans: Sequence[Span], x_scale: float, baseline_y: int, min_score: float, max_score: float
) -> Iterator[str]:
    for span in spans:
        height = _ROW_PIXELS * (0.1 + 0.9 * (span.score - min_score) / (max_score - min_score or 1))
        tooltip = f"{format_timestamp(span.start)} to {format_timestamp(span.end)}: {span.score:.2f}"
        geometry = f'{_format_extent(span, x_scale)} y="{baseline_y - height:.1f}" height="{height:.1f}"'
        yield f"<rect {geometry}><title>{tooltip}</title></rect>"


def _format_extent(span: Span, x_scale: float) -> str:
    """Return the `x` and `width` attributes of `span`, leaving a small gap to the next bar."""
    width = (span.end - span.start) * x_scale
    return f'x="{span.start * x_scale:.2f}" width="{width - min(1, width / 5):.2f}"'
