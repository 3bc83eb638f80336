"""The middlebox relaying large audited bodies, beside other proxies and the floor for all."""

from dataclasses import replace

from .. import haproxy, load, nginx, ours
from ..lab import Lab
from ..load import PER_GB, per_gb
from ..results import Result, Row, beside_best, interleave

WORK, POOLED, FLOOR = "Bulk relay", "Bulk relay, pooled", "the floor"


def run(lab: Lab) -> Result:
    server, origin = ours.server(lab), nginx.origin(lab)
    middlebox, audited = ours.relay(lab, server), load.bulk(lab)
    stock = audited.over("http/1.1")
    splice = per_gb(lab, haproxy.passthrough(lab, origin), stock)
    relays = {
        haproxy.TCP: per_gb(lab, haproxy.reencrypting(lab, origin, haproxy.BULK), stock),
        "nginx stream": per_gb(lab, nginx.reencrypting(lab, origin, "256k"), stock),
    }
    trials = relays | {
        "ours": per_gb(lab, middlebox, audited),
        "pooled": per_gb(lab, ours.pooled_relay(lab, server), audited),
        "witness": per_gb(lab, middlebox, replace(audited, options=("--witness",))),
        haproxy.POOLING: per_gb(lab, haproxy.pooling(lab, origin), audited.over("h2")),
        FLOOR: lambda: splice() + load.cipher_pass(lab, "-decrypt") + load.cipher_pass(lab),
    }
    cost = interleave(lab.rounds, trials)
    peers = {name: cost[name] for name in relays}

    def beside(work: str, trial: str, *names: str) -> list[Row]:
        return [Row(work, PER_GB, cost[trial], name, cost[name]) for name in names]

    return Result(
        [
            *beside_best(WORK, PER_GB, cost["ours"], peers, 1.0),
            *beside(WORK, "ours", haproxy.POOLING, FLOOR),
            Row(POOLED, PER_GB, cost["pooled"], "unpooled", cost["ours"], at_most=1.15),
            *beside(POOLED, "pooled", haproxy.TCP, haproxy.POOLING),
            beside_best(f"{WORK}, --witness", PER_GB, cost["witness"], peers, None)[0],
        ]
    )
