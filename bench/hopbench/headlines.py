"""The README's table: a few of the saved rows, each beside HAProxy without a pool and with one."""

import json
from pathlib import Path
from statistics import median

from .haproxy import POOLING, TCP
from .process import BenchError
from .results import Row
from .tables import number, table

# The title, and then the experiment and the work as the saved rows name them.
HEADLINES = (
    ("CPU for a new client and one request, µs", "connections", "New connection"),
    ("Memory for an idle client, KiB", "idle", "Idle connection"),
    (
        "First fetch through two of them, at an 80 ms round trip, ms",
        "round-trips",
        "Links of 4, 72 and 4 ms",
    ),
    ("CPU for a 2 KB exchange, µs", "exchanges", "2 KB exchange"),
    ("CPU for bulk data, s/GB", "bulk", "Bulk relay"),
)


def render(results: Path) -> str:
    lines = [["Work", "Hopseal", TCP, "Ratio", POOLING, "Ratio"]]
    for title, experiment, work in HEADLINES:
        rows = [_saved(results / f"{experiment}.json", work, peer) for peer in (TCP, POOLING)]
        cells = [title, number(median(rows[0].ours))]
        for row in rows:
            cells += [number(median(row.theirs)), f"{median(row.ratios()):.2f}"]
        lines.append(cells)
    return table(lines)


def _saved(path: Path, work: str, peer: str) -> Row:
    for row in json.loads(path.read_text())["rows"]:
        if (row["work"], row["peer"]) == (work, peer):
            return Row(**row)
    raise BenchError(f'{path} has no row "{work}" beside "{peer}": run {path.stem} with --write')
