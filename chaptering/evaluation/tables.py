"""Formats an evaluation summary as text tables, for the terminal and the HTML report."""

from typing import Any

Table = list[list[str]]  # The first row is the heading.

_LABELS = {
    "f1": "F1",
    "tiou": "tIoU",
    "soda": "SODA",
    "cider": "CIDEr",
    **{f"bleu_{order}": f"BLEU-{order}" for order in range(1, 5)},
    "meteor": "METEOR",
    "rouge_l": "ROUGE-L",
    "unique_titles": "Unique titles, %",
    **{
        f"{metric}@{level}": f"{metric.title()} at {label}"
        for level, label in {"3s": "3 s", "5s": "5 s", "0.5": "IoU 0.5", "0.7": "IoU 0.7"}.items()
        for metric in ("precision", "recall")
    },
    "median_count_error": "Chapter count, median error",
    "count_error": "Chapter count, mean error",
    "count_difference": "Chapter count, mean excess",
}


def format_counts(summary: dict[str, Any]) -> str:
    return (
        f"Recordings: {summary['recordings']}. Missing predictions, scored as zero: {summary['missing']}. "
        f"Fallbacks: {summary['fallbacks']}. Brackets hold 95% bootstrap intervals."
    )


def build_tables(summary: dict[str, Any]) -> list[Table]:
    overall = [
        [label, _format_cell(summary, name), _format_cell(summary["baseline"], name)]
        for name, label in _LABELS.items()
        if summary.get(name) is not None
    ]
    overall.insert(1, ["F1 above the baseline", _format_cell(summary["gain"], "f1"), ""])
    return [
        [["Metric", "Score", "Even baseline"], *overall],
        _build_group_table("Duration", summary["by_duration"], summary),
        _build_group_table("Source", summary["by_source"], summary),
    ]


def format_summary(summary: dict[str, Any]) -> str:
    return "\n\n".join([format_counts(summary), *map(_format_table, build_tables(summary))])


def _build_group_table(heading: str, groups: dict[str, Any], summary: dict[str, Any]) -> Table:
    names = [name for name in ("f1", "tiou", "soda", "cider") if summary[name] is not None]
    rows = [[heading, "Count", *(_LABELS[name] for name in names), "Even F1", "Even tIoU"]]
    for label, group in groups.items():
        baseline_cells = [f"{group['baseline'][name]:.1f}" for name in ("f1", "tiou")]
        rows.append(
            [label, str(group["recordings"]), *(_format_cell(group, name) for name in names), *baseline_cells]
        )
    return rows


def _format_cell(group: dict[str, Any], name: str) -> str:
    if name not in group:
        return ""
    return "{:.1f} [{:.1f}, {:.1f}]".format(group[name], *group["intervals"][name])


def _format_table(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
