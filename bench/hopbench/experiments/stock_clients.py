"""The middlebox as an ordinary reverse proxy before nginx, beside HAProxy."""

from .. import haproxy, load, nginx, ours
from ..lab import Lab
from ..load import PER_GB, PER_REQUEST, per_gb, per_request
from ..results import Result, race


def run(lab: Lab) -> Result:
    origin = nginx.origin(lab)
    middlebox = ours.gateway(lab, origin)
    rows = []
    for name, unit, cost, work, tuning in (
        ("Bulk", PER_GB, per_gb, load.bulk(lab).over("h2"), haproxy.BULK),
        ("2 KB request", PER_REQUEST, per_request, load.small(lab).over("h2"), ""),
    ):
        peers = {
            f"HAProxy, {onward} onward": cost(lab, haproxy.http(lab, origin, onward, tuning), work)
            for onward in ("h2", "http/1.1")
        }
        rows += race(lab.rounds, name, unit, cost(lab, middlebox, work), peers, 1.0)
    return Result(rows)
