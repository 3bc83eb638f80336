"""Processes that each fetch 1 MB through the socket library, beside the same on OpenSSL."""

import time
from functools import partial

from .. import network, nginx
from ..lab import MB, ORIGIN, Command, Lab
from ..process import PATIENCE_SECONDS
from ..results import Result, race

PROCESSES = (1, 10, 100)


def run(lab: Lab) -> Result:
    near, far = network.chain(lab, [network.Link(10)])
    file, origin = lab.file(MB), nginx.origin(lab, far, lab.cores)
    path = lab.folder / "socket"
    daemon = lab.spawn(
        [lab.program("hopseal-client"), "daemon", "--socket", path, "--cacert", lab.ca]
    )
    deadline = time.monotonic() + PATIENCE_SECONDS
    while "listening" not in daemon.log.read_text():
        if daemon.child.poll() is not None or time.monotonic() > deadline:
            raise daemon.failure("did not start")
        time.sleep(0.005)
    preload: Command = [
        "env",
        f"HOPSEAL_SOCKET={path}",
        f"LD_PRELOAD={lab.build / 'lib/libhopseal-socket.so'}",
        "ASAN_OPTIONS=verify_asan_link_order=0",
    ]

    def trial(way: str, count: int) -> float:
        work: Command = [way, count, far.ip, origin.address.port, ORIGIN, lab.ca, file]
        plain = [lab.program("bench-sockets"), *work]
        command = [*preload, *plain] if way == "library" else lab.on_group(plain)
        return float(lab.run(command, near)) * 1000

    rows = []
    for count in sorted({lab.scaled(count) for count in PROCESSES}):
        peers = {"OpenSSL": partial(trial, "openssl", count)}
        rows += race(
            lab.rounds, f"{count} at once", "ms", partial(trial, "library", count), peers, 1.1
        )
    return Result(rows)
