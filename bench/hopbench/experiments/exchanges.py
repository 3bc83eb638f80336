"""The middlebox relaying audited 2 KB exchanges, beside HTTP proxies and a TCP relay."""

from .. import haproxy, load, nghttpx, nginx, ours
from ..lab import Lab
from ..load import PER_REQUEST, per_request
from ..results import Result, Row, beside_best, interleave

WORK, FIELD = "2 KB exchange", "x-forwarded-for"
SAME_RULE = "HAProxy, pooling, the same rule"


def run(lab: Lab) -> Result:
    server, origin, audited = ours.server(lab), nginx.origin(lab), load.small(lab)
    header = {"set-header": {"in": "request", "name": FIELD, "value": "$client_ip"}}
    route = ours.terminating(lab, server) | {"filters": [header]}
    grant = [f"request-header:{FIELD}"]
    middleboxes = {
        "plain": ours.relay(lab, server),
        "pooled": ours.pooled_relay(lab, server),
        "filter": ours.middlebox(lab, [route], cores=lab.own_core(), allow=grant),
    }
    proxies = {
        haproxy.POOLING: haproxy.pooling(lab, origin),
        "HAProxy, HTTP/1.1 onward": haproxy.http(lab, origin, "http/1.1"),
        "nginx": nginx.http(lab, origin),
        "nghttpx": nghttpx.http(lab, origin, "h2"),
    }
    unlike = {
        haproxy.TCP: haproxy.reencrypting(lab, origin, inside="h2"),
        SAME_RULE: haproxy.http(lab, origin, "h2", rule=f"http-request set-header {FIELD} %[src]"),
    }
    trials = {name: per_request(lab, hop, audited) for name, hop in middleboxes.items()}
    for name, proxy in (proxies | unlike).items():
        trials[name] = per_request(lab, proxy, audited.over("h2"))
    us = interleave(lab.rounds, trials)
    return Result(
        [
            *beside_best(WORK, PER_REQUEST, us["plain"], {name: us[name] for name in proxies}, 0.7),
            Row(WORK, PER_REQUEST, us["plain"], haproxy.TCP, us[haproxy.TCP]),
            Row(f"{WORK}, pooled", PER_REQUEST, us["pooled"], haproxy.POOLING, us[haproxy.POOLING]),
            Row(f"{WORK}, a header filter", PER_REQUEST, us["filter"], SAME_RULE, us[SAME_RULE]),
        ]
    )
