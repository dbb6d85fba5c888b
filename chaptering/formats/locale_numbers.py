"""Times that a spreadsheet formatted as numbers: `1,234.5`, `1.234,5`, `1 234` or `1.2E+03`."""

import re
from itertools import pairwise

_EXPONENT = re.compile(r"\d(?:[.,]\d+)?[Ee][-+]?\d\d?")
_GROUPED = re.compile(r"[1-9]\d{0,2}([,.\s'’])\d{3}(?:\1\d{3})*(?:(?!\1)[,.]\d+)?")
_AMBIGUOUS = re.compile(r"\d{1,3}[,.]\d{3}")


def normalize_numbers(starts: list[str], ends: list[str], delimiter: str) -> tuple[list[str], list[str]]:
    """Remove exponents and thousands separators from the numeric cells of `starts` and `ends`."""
    separator = _detect_thousands_separator(starts, ends, delimiter)

    def normalize_cell(cell: str) -> str:
        if _EXPONENT.fullmatch(cell):
            return f"{float(cell.replace(',', '.')):f}"
        return (
            cell.replace(separator, "").replace(",", ".") if separator and _GROUPED.fullmatch(cell) else cell
        )

    return list(map(normalize_cell, starts)), list(map(normalize_cell, ends))


def _detect_thousands_separator(starts: list[str], ends: list[str], delimiter: str) -> str | None:
    """Return the thousands separator, or None. `1,325` alone is ambiguous, so all cells are examined."""
    cells = starts + ends
    grouped = [match for cell in cells if (match := _GROUPED.fullmatch(cell))]
    if unambiguous := next((match for match in grouped if not _AMBIGUOUS.fullmatch(match[0])), None):
        return unambiguous[1]
    if not grouped:
        return None
    separator = grouped[0][1]
    if any(separator in cell and not _GROUPED.fullmatch(cell) for cell in cells):
        return None  # Another cell uses it as the decimal separator.
    # A comma that delimits cells is not also the decimal separator.
    is_required_by_order = _is_ascending(starts, separator, "") and not _is_ascending(starts, separator, ".")
    return separator if separator == delimiter or is_required_by_order else None


def _is_ascending(cells: list[str], separator: str, replacement: str) -> bool:
    """Return whether `cells` are non-decreasing numbers when `separator` is replaced by `replacement`."""
    try:
        numbers = [float(cell.replace(separator, replacement).replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    return all(earlier <= later for earlier, later in pairwise(numbers))
