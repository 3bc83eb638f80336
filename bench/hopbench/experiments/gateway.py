"""A stock client through a pooling gateway to our server, beside HAProxy before nginx."""

from collections.abc import Callable

from .. import haproxy, load, nginx, ours
from ..lab import Daemon, Lab
from ..load import PER_GB, PER_REQUEST, per_gb, per_request
from ..results import Result, Row, Trial, interleave


def run(lab: Lab) -> Result:
    server, origin = ours.server(lab), nginx.origin(lab)
    gateway, peer = ours.gateway(lab, server, ours.POOL), haproxy.pooling(lab, origin)
    ours.await_pooling(lab, [gateway, server], protocol="h2")
    fresh, small, bulk = (work(lab).over("h2") for work in (load.fresh, load.small, load.bulk))

    def row(work: str, unit: str, trial: Callable[[Daemon], Trial]) -> Row:
        cost = interleave(lab.rounds, {"ours": trial(gateway), "peer": trial(peer)})
        return Row(work, unit, cost["ours"], haproxy.POOLING, cost["peer"])

    return Result(
        [
            row("New client", "CPU µs", lambda hop: per_request(lab, hop, fresh)),
            row("Returning client", "CPU µs", lambda hop: load.per_returning_client(lab, hop)),
            row("2 KB request", PER_REQUEST, lambda hop: per_request(lab, hop, small)),
            row("Bulk", PER_GB, lambda hop: per_gb(lab, hop, bulk)),
        ]
    )
