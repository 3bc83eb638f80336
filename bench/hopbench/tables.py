"""Results as Markdown tables, which are aligned so that they read well in a terminal too."""

import math
from statistics import median

from .results import Result, Row


def number(value: float) -> str:
    """Three significant digits, and never an exponent."""
    decimals = 2 - math.floor(math.log10(abs(value))) if value else 0
    return f"{value:,.{max(0, decimals)}f}"


def render(result: Result) -> str:
    head = ["Work", "Unit", "Hopseal", "Beside", "Its figure", "Ratio", "Spread", "Target"]
    text = table([head, *map(_cells, result.rows)])
    if result.curves:
        points = enumerate(zip(*result.curves.values(), strict=True))
        rows = [[str(count), *map(number, values)] for count, values in points]
        text += "\n\n" + table([[result.axis, *result.curves], *rows])
    return text


def _cells(row: Row) -> list[str]:
    ratios = row.ratios()
    target = ""
    if row.target():
        bound = "≤" if row.at_most else "≥"
        target = f"{bound} {row.target()}: {'**missed**' if row.missed() else 'met'}"
    figures = [number(median(row.ours)), row.peer, number(median(row.theirs))]
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    return [row.work, row.unit, *figures, f"{median(ratios):.2f}", spread, target]


def table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in ruled)
