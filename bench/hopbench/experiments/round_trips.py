"""The time to fetch through two middleboxes, beside direct TLS, split TLS and pooling proxies."""

from collections.abc import Callable
from functools import partial

from .. import download, haproxy, network, nginx, ours
from ..lab import KB, Lab
from ..load import Load
from ..results import Result, Row, Samples, interleave

DIRECT = "curl, direct"


def run(lab: Lab) -> Result:
    delays = (10, 40, 200) if lab.scale == 1 else (40,)
    return Result([row for delay in delays for row in _measure(lab, delay)] + _long_link(lab))


def _measure(lab: Lab, round_trip_ms: int) -> list[Row]:
    client, *hosts = network.chain(lab, [network.Link(round_trip_ms / 3)] * 3)
    file = lab.file(2 * KB)
    audited = ours.path(lab, hosts)[0]
    direct = nginx.origin(lab, hosts[2], lab.cores)
    split = pooling = direct
    for host in hosts[1], hosts[0]:
        split = haproxy.like_for_like(lab, split, "never", host, lab.cores)
        pooling = haproxy.pooling(lab, pooling, host, lab.cores)
    trials = {
        "ours": lambda: download.audited(lab, audited, file, client).seconds,
        "pooling": lambda: _after_another(partial(download.curl, lab, pooling, file, client)),
        "direct": lambda: download.curl(lab, direct, file, client).seconds,
        "split": lambda: download.curl(lab, split, file, client).seconds,
        "ours, running": lambda: Load(2 * KB, 1).run(lab, audited, client),
        "direct, running": lambda: float(download.curl(lab, direct, file, client).remarks),
    }
    ms = _milliseconds(interleave(lab.rounds, trials))
    work = f"{round_trip_ms} ms round trip"
    running = f"{work}, without start-up"
    return [
        Row(work, "ms", ms["ours"], DIRECT, ms["direct"], at_most=1.1),
        Row(work, "ms", ms["ours"], haproxy.POOLING, ms["pooling"]),
        Row(work, "ms", ms["ours"], "like for like: HAProxy, no pool", ms["split"]),
        Row(running, "ms", ms["ours, running"], DIRECT, ms["direct, running"]),
    ]


def _long_link(lab: Lab) -> list[Row]:
    """A proxy near each end, which is where a pool between them saves the most."""
    client, *hosts = network.chain(lab, [network.Link(ms) for ms in (4, 72, 4)])
    file = lab.file(2 * KB)
    direct = nginx.origin(lab, hosts[2], lab.cores)
    relayed = pooling = direct
    for host in hosts[1], hosts[0]:
        relayed = haproxy.reencrypting(lab, relayed, inside="h2", host=host, cores=lab.cores)
        pooling = haproxy.pooling(lab, pooling, host, lab.cores)
    pooled = ours.path(lab, hosts, ours.POOL)
    ours.await_pooling(lab, pooled, client)
    fetches = {
        "pooled": partial(download.audited, lab, pooled[0], file, client),
        "unpooled": partial(download.audited, lab, ours.path(lab, hosts)[0], file, client),
        DIRECT: partial(download.curl, lab, direct, file, client),
        haproxy.TCP: partial(download.curl, lab, relayed, file, client),
        haproxy.POOLING: partial(download.curl, lab, pooling, file, client),
    }
    trials = {name: partial(_after_another, fetch) for name, fetch in fetches.items()}
    ms = _milliseconds(interleave(lab.rounds, trials, warm_up=False))
    bounds = {("pooled", DIRECT): 0.72}
    return [
        Row(f"4, 72 and 4 ms, {kind}", "ms", ms[kind], peer, ms[peer], bounds.get((kind, peer)))
        for kind in ("pooled", "unpooled")
        for peer in (DIRECT, haproxy.POOLING, haproxy.TCP)
    ]


def _after_another(fetch: Callable[[], download.Download]) -> float:
    """Another client goes first, because HAProxy closes a pool after a few idle seconds."""
    fetch()
    return fetch().seconds


def _milliseconds(seconds: dict[str, Samples]) -> dict[str, Samples]:
    return {name: [1000 * each for each in samples] for name, samples in seconds.items()}
