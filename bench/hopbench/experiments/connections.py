"""A new client and its first request, at the middlebox and the server, pooled and not."""

from .. import haproxy, load, nghttpx, nginx, ours
from ..lab import Lab
from ..load import per_request
from ..results import Result, Row, interleave

UNIT = "CPU µs"
NO_TICKETS = "like for like: HAProxy, no tickets"
NO_POOL = "like for like: HAProxy, no pool"


def run(lab: Lab) -> Result:
    return Result(_at_middlebox(lab) + _at_server(lab))


def _at_middlebox(lab: Lab) -> list[Row]:
    server, origin, audited = ours.server(lab), nginx.origin(lab), load.fresh(lab)
    pooling = haproxy.pooling(lab, origin)
    with_pool = {
        haproxy.POOLING: pooling,
        "nginx": nginx.http(lab, origin),
        "nghttpx": nghttpx.http(lab, origin, "h2"),
        NO_TICKETS: haproxy.like_for_like(lab, origin, "always"),
    }
    without = {
        haproxy.TCP: haproxy.reencrypting(lab, origin),
        "nginx stream": nginx.reencrypting(lab, origin),
    }
    trials = {
        "pooled": per_request(lab, ours.pooled_relay(lab, server), audited),
        "unpooled": per_request(lab, ours.relay(lab, server), audited),
        NO_POOL: per_request(lab, haproxy.like_for_like(lab, origin, "never"), audited.over("h2")),
        "resumed": load.per_returning_client(lab, pooling),
    }
    for peers, protocol in (with_pool, "h2"), (without, "http/1.1"):
        trials |= {name: per_request(lab, peers[name], audited.over(protocol)) for name in peers}
    us = interleave(lab.rounds, trials)

    def new(kind: str, peer: str) -> Row:
        bound = 1.5 if (kind, peer) == ("pooled", haproxy.POOLING) else None
        return Row(f"New client, {kind}", UNIT, us[kind], peer, us[peer], bound)

    return [
        *(new("pooled", peer) for peer in with_pool),
        Row("Returning client, pooled", UNIT, us["pooled"], haproxy.POOLING, us["resumed"]),
        *(new("unpooled", peer) for peer in (haproxy.POOLING, *without, NO_POOL)),
    ]


def _at_server(lab: Lab) -> list[Row]:
    server, work = ours.server(lab, cores=lab.own_core()), load.fresh(lab)
    hops = {
        "pooled": ours.pooled_relay(lab, server, lab.other_cores()),
        "unpooled": ours.middlebox(lab, [ours.terminating(lab, server)]),
    }
    trials = {kind: per_request(lab, hop, work, server) for kind, hop in hops.items()}
    us = interleave(lab.rounds, trials)
    return [Row("At the server, pooled", UNIT, us["pooled"], "unpooled", us["unpooled"], 0.6)]
