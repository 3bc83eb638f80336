"""The middlebox relaying large audited bodies, beside re-encrypting and pooling proxies."""

from dataclasses import replace

from .. import haproxy, load, nginx, ours
from ..lab import Lab
from ..load import PER_GB, per_gb
from ..results import Result, Row, beside_best, interleave


def run(lab: Lab) -> Result:
    middlebox, origin = ours.relay(lab, ours.server(lab)), nginx.origin(lab)
    audited = load.bulk(lab)
    stock = audited.over("http/1.1")
    trials = {
        "ours": per_gb(lab, middlebox, audited),
        "witness": per_gb(lab, middlebox, replace(audited, options=("--witness",))),
        haproxy.TCP: per_gb(lab, haproxy.reencrypting(lab, origin, haproxy.BULK), stock),
        "nginx stream": per_gb(lab, nginx.reencrypting(lab, origin, "256k"), stock),
        haproxy.POOLING: per_gb(lab, haproxy.pooling(lab, origin), audited.over("h2")),
    }
    peers = interleave(lab.rounds, trials)
    passing, witnessing = peers.pop("ours"), peers.pop("witness")
    pooling = Row("Bulk relay", PER_GB, passing, haproxy.POOLING, peers.pop(haproxy.POOLING))
    return Result(
        beside_best("Bulk relay", PER_GB, passing, peers, 0.85)
        + [pooling]
        + beside_best("Bulk relay with --witness", PER_GB, witnessing, peers, None)[:1]
    )
