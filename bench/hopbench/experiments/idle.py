"""The middlebox's memory for an idle audited connection, both sides together."""

from .. import haproxy, nginx, ours
from ..lab import Lab
from ..load import idle_kib
from ..results import Result, Row, interleave

BUDGET_KIB = 56


def run(lab: Lab) -> Result:
    server, origin, count = ours.server(lab), nginx.origin(lab), lab.scaled(500)
    # A new process each time, because an old one would reuse the memory that it has freed.
    trials = {
        "ours": lambda: idle_kib(lab, ours.relay(lab, server), count),
        haproxy.TCP: lambda: idle_kib(lab, haproxy.reencrypting(lab, origin), count, "http/1.1"),
        "nginx stream": lambda: idle_kib(lab, nginx.reencrypting(lab, origin), count, "http/1.1"),
        haproxy.POOLING: lambda: idle_kib(lab, haproxy.pooling(lab, origin), count, "h2"),
    }
    peers = interleave(lab.rounds, trials, warm_up=False)
    work, kib = "Idle connection", peers.pop("ours")
    budget = Row(work, "KiB", kib, "the budget", [BUDGET_KIB] * lab.rounds, at_most=1.0)
    return Result([budget, *(Row(work, "KiB", kib, name, peers[name]) for name in peers)])
