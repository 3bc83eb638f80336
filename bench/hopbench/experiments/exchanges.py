"""The middlebox relaying audited 2 KB exchanges, beside HTTP proxies and a TCP relay."""

from .. import haproxy, load, nghttpx, nginx, ours
from ..lab import Lab
from ..load import PER_REQUEST, per_request
from ..results import Result, race


def run(lab: Lab) -> Result:
    origin, audited = nginx.origin(lab), load.small(lab)
    proxies = {
        haproxy.POOLING: haproxy.pooling(lab, origin),
        "HAProxy, HTTP/1.1 onward": haproxy.http(lab, origin, "http/1.1"),
        "nginx": nginx.http(lab, origin),
        "nghttpx": nghttpx.http(lab, origin, "h2"),
    }
    peers = {name: per_request(lab, proxy, audited.over("h2")) for name, proxy in proxies.items()}
    relay = haproxy.reencrypting(lab, origin, inside="h2")
    no_http = {haproxy.TCP: per_request(lab, relay, audited.over("h2"))}
    trial = per_request(lab, ours.relay(lab, ours.server(lab)), audited)
    return Result(race(lab.rounds, "2 KB exchange", PER_REQUEST, trial, peers, 0.7, no_http))
