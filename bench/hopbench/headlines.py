"""The README's table: a few of the saved rows, those that Hopseal loses too."""

import json
from pathlib import Path
from statistics import median

from .haproxy import POOLING, TCP
from .process import BenchError
from .results import Row
from .tables import number, table

FETCH = "First fetch through two, at an 80 ms round trip, ms"
BULK = "CPU for bulk data, s/GB"

# The title, and then the experiment, the work and the peer as the saved rows name them.
HEADLINES = (
    (FETCH, "round-trips", "4, 72 and 4 ms, pooled", "curl, direct"),
    (FETCH, "round-trips", "4, 72 and 4 ms, pooled", POOLING),
    ("CPU for a new client and one request, µs", "connections", "New client, pooled", POOLING),
    ("The same for a returning client, µs", "connections", "Returning client, pooled", POOLING),
    ("The same for a new stock client, by a gateway, µs", "gateway", "New client", POOLING),
    ("Memory for an idle client, KiB", "idle", "Idle client, pooled", POOLING),
    ("CPU for a 2 KB exchange, µs", "exchanges", "2 KB exchange, pooled", POOLING),
    (BULK, "bulk", "Bulk relay, pooled", POOLING),
    (BULK, "bulk", "Bulk relay, pooled", TCP),
)


def render(results: Path) -> str:
    lines = [["Work", "Hopseal", "Beside", "Its figure", "Ratio"]]
    for title, experiment, work, peer in HEADLINES:
        row = _saved(results / f"{experiment}.json", work, peer)
        figures = number(median(row.ours)), peer, number(median(row.theirs))
        lines.append([title, *figures, f"{median(row.ratios()):.2f}"])
    return table(lines)


def _saved(path: Path, work: str, peer: str) -> Row:
    for row in json.loads(path.read_text())["rows"]:
        if (row["work"], row["peer"]) == (work, peer):
            return Row(**row)
    raise BenchError(f'{path} has no row "{work}" beside "{peer}": run {path.stem} with --write')
