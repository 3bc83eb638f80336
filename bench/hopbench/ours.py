"""Hopseal's daemons. Their configuration is written as JSON, which is YAML too."""

import json
from collections.abc import Mapping, Sequence

from .lab import GROUP, LOOPBACK, ORIGIN, SUITE, Command, Daemon, Host, Lab
from .load import hold, opened_by
from .process import BenchError

TLS = {"min": "1.3", "ciphers": [SUITE], "groups": [GROUP]}
POOL = {"next-pool": True}

Settings = Mapping[str, object]


def server(
    lab: Lab, host: Host = LOOPBACK, cores: Sequence[int] = (), site: Settings | None = None
) -> Daemon:
    cert, key = lab.origin_keys()
    usual = {"names": [ORIGIN], "cert": cert, "key": key, "tls": TLS, "middlebox-ca": lab.ca}
    files = {} if site and "backend" in site else {"root": "www"}
    sites = [{**usual, **files, **(site or {})}]
    return _start(lab, "hopseal-server", {"sites": sites}, host, cores)


def terminating(lab: Lab, next_hop: Daemon, name: str = ORIGIN) -> dict[str, object]:
    """A route."""
    anchors = {"origin-ca": lab.ca, "middlebox-ca": lab.ca}
    return {"names": [name], "next": next_hop.address, "client-tls": TLS, "next-tls": TLS} | anchors


def middlebox(
    lab: Lab,
    routes: Sequence[Settings],
    host: Host = LOOPBACK,
    cores: Sequence[int] = (),
    workers: int = 1,
    allow: Sequence[str] = (),
    top: Settings | None = None,
) -> Daemon:
    grant = ["--for", ORIGIN, *(word for permission in allow for word in ("--allow", permission))]
    cert = lab.certificate("middlebox", f"m{next(lab.serials)}.test", *grant)
    settings = {"cert": cert, "key": cert.with_suffix(".key"), "routes": routes, **(top or {})}
    return _start(lab, "hopseal-middlebox", settings | {"workers": workers}, host, cores)


def relay(lab: Lab, next_hop: Daemon) -> Daemon:
    """A middlebox on the measured core."""
    return middlebox(lab, [terminating(lab, next_hop)], cores=lab.own_core())


def pooled_relay(lab: Lab, next_hop: Daemon, cores: Sequence[int] = ()) -> Daemon:
    """The same with `next-pool`, once it pools."""
    route = terminating(lab, next_hop) | POOL
    hop = middlebox(lab, [route], cores=cores or lab.own_core())
    await_pooling(lab, [hop, next_hop])
    return hop


def gateway(lab: Lab, next_hop: Daemon, keys: Settings | None = None) -> Daemon:
    """A middlebox on the measured core that serves stock clients."""
    route = _serving(lab, next_hop) | dict(keys or {})
    return middlebox(lab, [route], cores=lab.own_core(), allow=["gateway"])


def await_pooling(
    lab: Lab, hops: Sequence[Daemon], host: Host = LOOPBACK, protocol: str = "audited"
) -> None:
    """Sends clients to the first hop until several of them add no connection at any other."""
    for _ in range(5):
        before = [hop.connections() for hop in hops[1:]]
        clients = hold(lab, hops[0], 8, protocol, host)
        added = [hop.connections() - count for hop, count in zip(hops[1:], before, strict=True)]
        clients.finish()
        if max(added) <= 0:
            return
    raise BenchError(f"channels through {hops[0].address} are not pooled")


def inspecting(
    lab: Lab, next_hop: Daemon, inspector: Settings, top: Settings | None = None
) -> Daemon:
    """A middlebox on the measured core that serves stock clients through one filter."""
    route = _serving(lab, next_hop) | {"filters": [inspector]}
    settings = {"spool": {"folder": lab.folder}, **(top or {})}
    return middlebox(lab, [route], cores=lab.own_core(), allow=["gateway", "respond"], top=settings)


def local_proxy(lab: Lab, next_hop: Daemon, options: Command = ()) -> Daemon:
    """`proxy --local-ca` on the measured core."""
    address = lab.address(LOOPBACK)
    command: Command = [
        *(lab.program("hopseal-client"), "proxy", "-q", "--listen", str(address)),
        *("--local-ca", lab.local_ca.stem, "--cacert", lab.ca, "--via", str(next_hop.address)),
        *options,
    ]
    return opened_by(
        lab, lab.start(lab.on_group(command), address, lab.own_core()), f"{ORIGIN}:443"
    )


def path(lab: Lab, hosts: Sequence[Host], keys: Settings | None = None) -> list[Daemon]:
    """A server on the last host and a middlebox on each other one, whose routes have `keys`."""
    hops = [server(lab, hosts[-1], lab.cores)]
    for host in reversed(hosts[:-1]):
        route = terminating(lab, hops[0]) | dict(keys or {})
        hops.insert(0, middlebox(lab, [route], host, lab.cores))
    return hops


def _serving(lab: Lab, next_hop: Daemon) -> dict[str, object]:
    cert, key = lab.origin_keys()
    return terminating(lab, next_hop) | {"site-cert": cert, "site-key": key}


def _start(lab: Lab, program: str, settings: Settings, host: Host, cores: Sequence[int]) -> Daemon:
    address = lab.address(host)
    whole = {"listen": address, "workers": 1, "access-log": False, **settings}
    config = lab.write("yaml", json.dumps(whole, default=str, indent=1))
    return lab.start([lab.program(program), "-c", config], address, cores)
