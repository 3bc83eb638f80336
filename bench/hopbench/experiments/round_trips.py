"""The time to fetch through two middleboxes, beside direct TLS, split TLS and pooling proxies."""

from collections.abc import Callable
from functools import partial

from .. import download, haproxy, network, nginx, ours
from ..lab import KB, Lab
from ..load import Load
from ..results import Result, Row, Samples, interleave


def run(lab: Lab) -> Result:
    delays = (10, 40, 200) if lab.scale == 1 else (40,)
    return Result([row for delay in delays for row in _measure(lab, delay)] + _long_link(lab))


def _measure(lab: Lab, round_trip_ms: int) -> list[Row]:
    client, *hosts = network.chain(lab, [network.Link(round_trip_ms / 3)] * 3)
    file = lab.file(2 * KB)
    audited = ours.path(lab, hosts)
    direct = nginx.origin(lab, hosts[2], lab.cores)
    split = haproxy.split_tls(lab, haproxy.split_tls(lab, direct, hosts[1]), hosts[0])
    trials = {
        "ours": lambda: download.audited(lab, audited, file, client).seconds,
        "direct": lambda: download.curl(lab, direct, file, client).seconds,
        "split": lambda: download.curl(lab, split, file, client).seconds,
        "ours, running": lambda: Load(2 * KB, 1).run(lab, audited, client),
        "direct, running": lambda: float(download.curl(lab, direct, file, client).remarks),
    }
    ms = _milliseconds(interleave(lab.rounds, trials))
    work = f"{round_trip_ms} ms round trip"
    running = f"{work}, without start-up"
    return [
        Row(work, "ms", ms["ours"], "curl, direct", ms["direct"], at_most=1.1),
        Row(work, "ms", ms["ours"], "curl, two HAProxies", ms["split"]),
        Row(running, "ms", ms["ours, running"], "curl, direct", ms["direct, running"]),
    ]


def _long_link(lab: Lab) -> list[Row]:
    """A proxy near each end, which is where a pool between them saves the most."""
    client, *hosts = network.chain(lab, [network.Link(ms) for ms in (4, 72, 4)])
    file = lab.file(2 * KB)
    direct = nginx.origin(lab, hosts[2], lab.cores)
    split = relayed = pooled = direct
    for host in hosts[1], hosts[0]:
        split = haproxy.split_tls(lab, split, host)
        relayed = haproxy.reencrypting(lab, relayed, inside="h2", host=host, cores=lab.cores)
        pooled = haproxy.pooling(lab, pooled, host, lab.cores)
    fetches = {
        "ours": partial(download.audited, lab, ours.path(lab, hosts), file, client),
        "curl, direct": partial(download.curl, lab, direct, file, client),
        "curl, two HAProxies": partial(download.curl, lab, split, file, client),
        haproxy.TCP: partial(download.curl, lab, relayed, file, client),
        haproxy.POOLING: partial(download.curl, lab, pooled, file, client),
    }

    def after_another_client(fetch: Callable[[], download.Download]) -> float:
        """Each time, because HAProxy closes pooled connections after a few idle seconds."""
        fetch()
        return fetch().seconds

    trials = {name: partial(after_another_client, fetch) for name, fetch in fetches.items()}
    ms = _milliseconds(interleave(lab.rounds, trials, warm_up=False))
    own = ms.pop("ours")
    return [Row("Links of 4, 72 and 4 ms", "ms", own, name, ms[name]) for name in ms]


def _milliseconds(seconds: dict[str, Samples]) -> dict[str, Samples]:
    return {name: [1000 * each for each in samples] for name, samples in seconds.items()}
