"""The folder, certificates, files and processes of one experiment, all removed at its end."""

import itertools
import os
import random
import socket
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from .process import PATIENCE_SECONDS, BenchError, Process

ROOT = Path(__file__).resolve().parents[2]
ORIGIN = "origin.test"
SUITE = "TLS_AES_128_GCM_SHA256"
GROUP = "X25519"
KB, MB = 1 << 10, 1 << 20

Command = Sequence[str | int | Path]


@dataclass(frozen=True)
class Host:
    ip: str
    namespace: str | None = None

    def wrap(self, command: Command) -> list[str]:
        enter = ["ip", "netns", "exec", self.namespace] if self.namespace else []
        return enter + [str(word) for word in command]


LOOPBACK = Host("127.0.0.1")


@dataclass(frozen=True)
class Address:
    host: Host
    port: int

    def __str__(self) -> str:
        return f"{self.host.ip}:{self.port}"


@dataclass(frozen=True)
class Daemon:
    address: Address
    pid: int
    load_options: tuple[str, ...] = ()  # What the load generator needs to get through it.

    def cpu_seconds(self) -> float:
        """User and system time of all its threads, by the clock of clock_getcpuclockid(3)."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def heap_bytes(self) -> int:
        """Resident memory that no file backs. The kernel's socket buffers are not in it."""
        rollup = Path(f"/proc/{self.pid}/smaps_rollup").read_text()
        return int(rollup.partition("\nAnonymous:")[2].split()[0]) * KB

    def peak_bytes(self) -> int:
        """The most resident memory of any kind that it has had since the last call."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        Path(f"/proc/{self.pid}/clear_refs").write_text("5")
        return int(status.partition("\nVmHWM:")[2].split()[0]) * KB

    def listens(self) -> bool:
        """Asks the kernel, because a trial connection would be passed on to the next hop."""
        return self._sockets("0A") > 0

    def connections(self) -> int:
        """That it has accepted, and that are open."""
        return self._sockets("01")

    def _sockets(self, state: str) -> int:
        rows = [row.split() for row in Path(f"/proc/{self.pid}/net/tcp").read_text().splitlines()]
        return sum(row[1].endswith(f":{self.address.port:04X}") and row[3] == state for row in rows)


class Lab(ExitStack):
    def __init__(self, build: Path, rounds: int, scale: float) -> None:
        super().__init__()
        self.build = build
        self.rounds = rounds
        self.scale = scale
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="hopseal-bench")))
        self.serials = itertools.count(1)
        self.cores = sorted(os.sched_getaffinity(0))
        # Below the ephemeral range, so that no outgoing connection takes one meanwhile.
        self._ports = iter(random.sample(range(2000, 10000), 1000))
        (self.folder / "www").mkdir()

    def scaled(self, amount: int) -> int:
        """An amount of work, which quick runs cut down."""
        return max(1, round(amount * self.scale))

    def program(self, name: str) -> Path:
        return self.build / ("bench" if name.startswith("bench-") else "bin") / name

    def write(self, suffix: str, text: str) -> Path:
        path = self.folder / f"{next(self.serials)}.{suffix}"
        path.write_text(text)
        return path

    def file(self, size: int) -> Path:
        """A file of random bytes that every origin serves under its name."""
        path = self.folder / "www" / f"{size}.bin"
        if not path.exists():
            path.write_bytes(os.urandom(size))
        return path

    def certificate(self, kind: str, name: str, *options: str) -> Path:
        """NAME.pem, with a P-256 key in NAME.key. The authority is `lab.ca`."""
        path = self.folder / f"{name}.pem"
        if not path.exists():
            issuer = [] if kind == "ca" else ["--ca", self.ca.stem]
            tool = self.program("hopseal-middlebox")
            self.run([tool, "cert", kind, name, "--out", name, *issuer, *options])
        return path

    @property
    def ca(self) -> Path:
        return self.certificate("ca", "ca")

    @property
    def local_ca(self) -> Path:
        """For a proxy that opens TLS. A load that trusts only this cannot have been tunnelled."""
        return self.certificate("ca", "local")

    def origin_keys(self) -> tuple[Path, Path]:
        cert = self.certificate("server", ORIGIN)
        return cert, cert.with_suffix(".key")

    def on_group(self, command: Command) -> Command:
        """For a peer that cannot be told its group as a client. A system that prefers another would
        cost it a wasted key and a round trip in each handshake."""
        config = f"""openssl_conf = init
            init::ssl_conf = ssl
            ssl::system_default = tls
            tls::Groups = {GROUP}\n"""
        return ["env", f"OPENSSL_CONF={self.write('cnf', config)}", *command]

    def address(self, host: Host) -> Address:
        for port in self._ports:
            with socket.socket() as probe:
                try:
                    probe.bind((LOOPBACK.ip, port))
                except OSError:
                    continue
            return Address(host, port)
        raise BenchError("no port is free")

    def own_core(self) -> list[int]:
        """For the process that is measured."""
        return self.cores[-1:]

    def other_cores(self) -> list[int]:
        return self.cores[:-1] or self.cores

    def spawn(self, command: Command, host: Host = LOOPBACK, cores: Sequence[int] = ()) -> Process:
        process = Process(host.wrap(command), self.write("log", ""), cores or self.cores)
        self.callback(process.stop)
        return process

    def run(self, command: Command, host: Host = LOOPBACK, cores: Sequence[int] = ()) -> str:
        """The output of a command that has to succeed."""
        return self.spawn(command, host, cores).finish()

    def start(
        self, command: Command, address: Address, cores: Sequence[int] = (), gently: bool = False
    ) -> Daemon:
        """A daemon, once it listens. It stays off the measured core unless `cores` says so.
        `gently` is for one that would leave children or shared memory behind if it were killed."""
        process = self.spawn(command, address.host, cores or self.other_cores())
        if gently:
            self.callback(process.ask_to_stop)
        daemon = Daemon(address, process.child.pid)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while process.child.poll() is None and time.monotonic() < deadline:
            with suppress(OSError):  # It has just ended.
                if daemon.listens():
                    return daemon
            time.sleep(0.005)
        raise process.failure("did not start")
