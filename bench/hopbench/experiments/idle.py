"""The middlebox's memory for an idle audited client, both sides together, pooled and not."""

from .. import haproxy, nginx, ours
from ..lab import Lab
from ..load import idle_kib
from ..results import Result, Row, interleave

BUDGETS_KIB = {"pooled": 48, "unpooled": 64}
PEERS = {"pooled": [haproxy.POOLING, "nginx"], "unpooled": [haproxy.TCP, "nginx stream"]}


def run(lab: Lab) -> Result:
    server, origin, count = ours.server(lab), nginx.origin(lab), lab.scaled(500)
    # A new process each time, because an old one would reuse the memory that it has freed.
    trials = {
        "pooled": lambda: idle_kib(lab, ours.pooled_relay(lab, server), count),
        "unpooled": lambda: idle_kib(lab, ours.relay(lab, server), count),
        haproxy.POOLING: lambda: idle_kib(lab, haproxy.pooling(lab, origin), count, "h2"),
        "nginx": lambda: idle_kib(lab, nginx.http(lab, origin), count, "h2"),
        haproxy.TCP: lambda: idle_kib(lab, haproxy.reencrypting(lab, origin), count, "http/1.1"),
        "nginx stream": lambda: idle_kib(lab, nginx.reencrypting(lab, origin), count, "http/1.1"),
    }
    kib = interleave(lab.rounds, trials, warm_up=False)
    rows = []
    for kind, budget in BUDGETS_KIB.items():
        work = f"Idle client, {kind}"
        rows.append(Row(work, "KiB", kib[kind], "the budget", [budget] * lab.rounds, at_most=1.0))
        rows += [Row(work, "KiB", kib[kind], peer, kib[peer]) for peer in PEERS[kind]]
    return Result(rows)
