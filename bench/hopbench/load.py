"""Work for the load generator, and what it costs the daemon that does it."""

import json
import os
import time
from dataclasses import dataclass, replace

from .lab import KB, LOOPBACK, MB, SUITE, Command, Daemon, Host, Lab
from .process import Process
from .results import Trial


@dataclass(frozen=True)
class Load:
    size: int
    requests: int
    connections: int = 1
    streams: int = 1
    protocol: str = "audited"
    options: tuple[str, ...] = ()

    def over(self, protocol: str) -> "Load":
        """The same work as a stock client. HTTP/1.1 needs a connection for each stream."""
        if protocol == "h2":
            return replace(self, protocol=protocol)
        return replace(
            self, protocol=protocol, connections=self.connections * self.streams, streams=1
        )

    def command(self, lab: Lab, hop: Daemon) -> Command:
        file = lab.file(self.size)
        return [
            *(lab.program("bench-load"), "--connect", str(hop.address), "--ca", lab.ca),
            *("--path", f"/{file.name}", "--body", file, "--ciphers", SUITE),
            *("--protocol", self.protocol, "--requests", self.requests),
            *("--connections", self.connections, "--streams", self.streams),
            *hop.load_options,
            *self.options,
        ]

    def run(self, lab: Lab, hop: Daemon, host: Host = LOOPBACK) -> float:
        """Returns the seconds that it took. Every request has to succeed."""
        output = lab.run(self.command(lab, hop), host, lab.other_cores())
        return float(json.loads(output)["seconds"])


def opened_by(lab: Lab, proxy: Daemon, target: str) -> Daemon:
    """A proxy that loads ask for `target` by CONNECT, and that signs with the local authority."""
    options = ("--proxy", str(proxy.address), "--connect", target, "--ca", str(lab.local_ca))
    return replace(proxy, load_options=options)


def bulk(lab: Lab) -> Load:
    return Load(min(16 * MB, lab.scaled(512 * MB)), lab.scaled(16))


def small(lab: Lab) -> Load:
    return Load(2 * KB, lab.scaled(16_000), connections=4, streams=8)


def fresh(lab: Lab) -> Load:
    """Each request on a connection of its own."""
    return Load(2 * KB, lab.scaled(240), connections=4, options=("--per-connection", "1"))


def fetches(lab: Lab, hop: Daemon, count: int, version: str, handshake: str) -> Command:
    """A stock client that gets `count` distinct 2 KB files, each on a connection of its own."""
    folder = lab.folder / "www"
    for path in (folder / str(number) for number in range(count)):
        if not path.exists():
            path.write_bytes(os.urandom(2 * KB))
    where = hop.address.host.ip, hop.address.port, lab.ca, folder, count
    return [lab.program("bench-fetches"), *where, version, handshake]


def cpu_seconds(lab: Lab, hop: Daemon, load: Load, measured: Daemon | None = None) -> float:
    """Of the first hop, unless another is `measured`."""
    daemon = measured or hop
    before = daemon.cpu_seconds()
    load.run(lab, hop)
    return daemon.cpu_seconds() - before


IDLE_SECONDS = 2.5
PER_GB = "CPU s/GB"
PER_REQUEST = "CPU µs/request"


def per_gb(lab: Lab, daemon: Daemon, load: Load) -> Trial:
    return lambda: cpu_seconds(lab, daemon, load) * 1e9 / (load.size * load.requests)


def per_request(lab: Lab, hop: Daemon, load: Load, measured: Daemon | None = None) -> Trial:
    return lambda: cpu_seconds(lab, hop, load, measured) * 1e6 / load.requests


def cipher_pass(lab: Lab, *options: str, cipher: str = "aes-128-gcm") -> float:
    """The CPU s/GB of a cipher alone, on pieces as large as a TLS record."""
    speed = ["openssl", "speed", "-mr", "-seconds", "1", "-bytes", "16384", "-evp", cipher]
    output = lab.run([*speed, *options], cores=lab.own_core())
    return 1e9 / float(output.rpartition(":")[2])


def per_returning_client(lab: Lab, daemon: Daemon) -> Trial:
    """Each resumes a session, but for the first of each of the program's callers."""
    count, callers = lab.scaled(480), 8

    def trial() -> float:
        before = daemon.cpu_seconds()
        lab.run(fetches(lab, daemon, count, "1.3", "resumed"), cores=lab.other_cores())
        return (daemon.cpu_seconds() - before) * 1e6 / (count + callers)

    return trial


def hold(lab: Lab, hop: Daemon, count: int, protocol: str, host: Host = LOOPBACK) -> Process:
    """Clients that have each made a request, and stay until the process is finished."""
    options = ("--per-connection", "1", "--hold")
    load = Load(2 * KB, count, count, protocol=protocol, options=options)
    process = lab.spawn(load.command(lab, hop), host, lab.other_cores())
    process.announcement()
    return process


def idle_kib(lab: Lab, daemon: Daemon, count: int, protocol: str = "audited") -> float:
    """How much a new daemon grows for each connection that has made a request and fallen idle."""
    # These pay for what is allocated only once.
    first = hold(lab, daemon, lab.scaled(128), protocol)
    time.sleep(IDLE_SECONDS)
    before = daemon.heap_bytes()
    rest = hold(lab, daemon, count, protocol)
    time.sleep(IDLE_SECONDS)
    grown = daemon.heap_bytes() - before
    first.finish()
    rest.finish()
    return grown / count / KB
