"""TLS 1.2 against 1.3, resumed and with early data: 1,000 small files over a delayed link."""

from functools import partial

from .. import load, network, nginx, ours
from ..lab import GROUP, Daemon, Lab
from ..results import Result, Row, interleave

ROUND_TRIP_MS = 20
HANDSHAKES = {
    "TLS 1.2": ("1.2", "full"),
    "TLS 1.2, resumed": ("1.2", "resumed"),
    "TLS 1.3": ("1.3", "full"),
    "TLS 1.3, resumed": ("1.3", "resumed"),
    "TLS 1.3, early data": ("1.3", "early"),
}


def run(lab: Lab) -> Result:
    client, host = network.chain(lab, [network.Link(ROUND_TRIP_MS)])
    site = {"tls": {"groups": [GROUP, "P-256"]}, "early-data": True}
    server = ours.server(lab, host, lab.cores, site)
    peer = nginx.early_origin(lab, host)

    def milliseconds(daemon: Daemon, handshake: tuple[str, str]) -> float:
        command = load.fetches(lab, daemon, lab.scaled(1000), *handshake)
        return 1000 * float(lab.run(command, client))

    rows = []
    for work, handshake in HANDSHAKES.items():
        trials = {
            "ours": partial(milliseconds, server, handshake),
            "nginx": partial(milliseconds, peer, handshake),
        }
        samples = interleave(lab.rounds, trials, warm_up=False)
        rows.append(Row(work, "ms", samples["ours"], "nginx", samples["nginx"], at_most=1.1))
    return Result(rows)
