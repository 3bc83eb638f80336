"""The middlebox's cost for each unit at ten times the connections, routes and body size."""

from collections.abc import Callable

from .. import load, ours
from ..lab import KB, MB, Daemon, Lab
from ..load import PER_GB, PER_REQUEST, Load, idle_kib, per_gb, per_request
from ..results import Result, Row, Trial, race

LINEAR = 1.2  # Linear growth keeps the cost of a unit at 1; the rest is room for noise.


def run(lab: Lab) -> Result:
    server = ours.server(lab)
    middlebox = ours.relay(lab, server)

    def routed(count: int) -> Daemon:
        others = [ours.terminating(lab, server, f"site{n}.test") for n in range(count - 1)]
        return ours.middlebox(lab, [*others, ours.terminating(lab, server)], cores=lab.own_core())

    def busy(hop: Daemon) -> Callable[[int], Trial]:
        # Each connection does the same work, so handshakes weigh the same at both sizes.
        return lambda count: per_request(lab, hop, Load(2 * KB, count * 30, count))

    def idle(count: int) -> Trial:
        return lambda: idle_kib(lab, ours.relay(lab, server), count)

    def connect(count: int) -> Trial:
        return per_request(lab, routed(count), load.fresh(lab))

    def start(count: int) -> Trial:
        return lambda: routed(count).cpu_seconds() * 1e6 / count

    def body(kib: int) -> Trial:
        return per_gb(lab, middlebox, Load(kib * KB, max(1, lab.scaled(200 * MB) // (kib * KB))))

    def tenfold(what: str, unit: str, trial: Callable[[int], Trial], base: int) -> list[Row]:
        few = lab.scaled(base)
        peers = {f"{few:,} {what}": trial(few)}
        return race(lab.rounds, f"{10 * few:,} {what}", unit, trial(10 * few), peers, LINEAR)

    return Result(
        tenfold("busy connections", PER_REQUEST, busy(middlebox), 32)
        + tenfold("busy clients, pooled", PER_REQUEST, busy(ours.pooled_relay(lab, server)), 32)
        + tenfold("idle connections", "KiB each", idle, 48)
        + tenfold("routes", "CPU µs/connection", connect, 100)
        + tenfold("routes", "CPU µs/route to start", start, 100)
        + tenfold("KiB in a body", PER_GB, body, 8000)
    )
