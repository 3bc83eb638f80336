"""A new audited connection at the middlebox, beside proxies that dial onward or pool."""

from .. import haproxy, load, nghttpx, nginx, ours
from ..lab import Lab
from ..load import per_request
from ..results import Result, race


def run(lab: Lab) -> Result:
    origin, audited = nginx.origin(lab), load.fresh(lab)
    # nghttpx pools its connections onward, so its origin closes each after one response.
    proxies = {
        haproxy.TCP: haproxy.reencrypting(lab, origin),
        "nginx stream": nginx.reencrypting(lab, origin),
        "nghttpx": nghttpx.http(lab, nginx.origin(lab, extra="keepalive_timeout 0;"), "http/1.1"),
    }
    stock = audited.over("http/1.1")
    peers = {name: per_request(lab, proxy, stock) for name, proxy in proxies.items()}
    pooling = {haproxy.POOLING: per_request(lab, haproxy.pooling(lab, origin), audited.over("h2"))}
    trial = per_request(lab, ours.relay(lab, ours.server(lab)), audited)
    return Result(race(lab.rounds, "New connection", "CPU µs", trial, peers, 1.0, pooling))
