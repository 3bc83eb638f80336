"""Downloads that c-icap and ClamAV scan, through the middlebox and through Squid."""

from functools import partial

from .. import nginx, ours, scanner, squid
from ..lab import KB, MB, Daemon, Lab
from ..load import PER_GB, PER_REQUEST, Load
from ..results import Result, Row, interleave


def seconds(lab: Lab, service: scanner.Scanner, proxy: Daemon, work: Load) -> tuple[float, float]:
    """By the clock, and of the proxy's CPU."""
    with service.expecting(work.requests):
        before = proxy.cpu_seconds()
        elapsed = work.run(lab, proxy)
        return elapsed, proxy.cpu_seconds() - before


def run(lab: Lab) -> Result:
    small = Load(16 * KB, lab.scaled(1000), connections=8, protocol="http/1.1")
    large = Load(min(16 * MB, lab.scaled(512 * MB)), lab.scaled(8), protocol="http/1.1")
    # Squid 5 on GnuTLS answers 502 if the origin sends a TLS 1.3 ticket.
    origin = nginx.origin(lab, extra="ssl_conf_command NumTickets 0;")
    service = scanner.start(lab)
    proxies = {
        "Hopseal": ours.inspecting(lab, origin, {"icap": {"in": "response", "url": service.url}}),
        squid.NAME: squid.scanning(lab, origin, service),
    }
    rows = []
    for title, work, rate_unit, amount, cost_unit, cost_factor in (
        ("16 KiB, 8 at a time", small, "downloads/s", small.requests, PER_REQUEST, 1e6),
        ("16 MiB, one at a time", large, "MB/s", large.requests * large.size / 1e6, PER_GB, 1e3),
    ):
        scanner.prepare(lab, work.size)
        for name, proxy in proxies.items():
            service.check_refusal(lab, proxy, work.size, trickles=name == squid.NAME)
        trials = {name: partial(seconds, lab, service, proxies[name], work) for name in proxies}
        samples = interleave(lab.rounds, trials).values()
        own, theirs = ([amount / elapsed for elapsed, _ in each] for each in samples)
        rows.append(Row(title, rate_unit, own, squid.NAME, theirs, at_least=1.0))
        own, theirs = ([cpu * cost_factor / amount for _, cpu in each] for each in samples)
        rows.append(Row(title, cost_unit, own, squid.NAME, theirs))
    return Result(rows)
