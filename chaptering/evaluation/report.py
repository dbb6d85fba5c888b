"""Renders the HTML report: the tables, the chapter count errors and each recording's timelines."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from chaptering.core.recording import format_timestamp
from chaptering.evaluation.aggregation import RecordingScores
from chaptering.evaluation.tables import build_tables, format_counts

_MAX_AXIS_LIMIT = 20  # Larger count errors are clipped in the plot.


def render_report(name: str, summary: dict[str, Any], results: Sequence[RecordingScores]) -> str:
    loader = PackageLoader("chaptering.evaluation", "")
    environment = Environment(loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    differences = {
        "Predicted": [result.scores["count_difference"] for result in results],
        "Even baseline": [result.baseline["count_difference"] for result in results],
    }
    axis_limit = int(min(max(np.abs(list(differences.values())).max(), 5), _MAX_AXIS_LIMIT))
    return environment.get_template("report.html").render(
        name=name,
        counts=format_counts(summary),
        tables=build_tables(summary),
        axis_limit=axis_limit,
        violins={label: _build_violin(values, axis_limit) for label, values in differences.items()},
        results=sorted(
            results,
            key=lambda result: (result.scores["f1"], result.scores["tiou"], result.scores.get("cider", 0)),
        ),
        format_timestamp=format_timestamp,
    )


def _build_violin(differences: list[float], axis_limit: int) -> dict[str, Any]:
    """Build the violin plot of the integer `differences`, clipped to `axis_limit`, with one bar per value."""
    histogram = Counter(np.clip(differences, -axis_limit, axis_limit).astype(int).tolist())
    return {
        "bars": [
            (value, count, count / max(histogram.values())) for value, count in sorted(histogram.items())
        ],
        "quartiles": np.clip(np.percentile(differences, (25, 50, 75)), -axis_limit, axis_limit).tolist(),
        "median": float(np.median(differences)),
    }
