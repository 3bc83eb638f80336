"""HAProxy with one thread. It verifies its next hop, resumes on both sides and logs nothing."""

from collections.abc import Sequence

from .lab import GROUP, LOOPBACK, ORIGIN, SUITE, Daemon, Host, Lab

# Large buffers suit bulk transfers; the default suits small messages and idle connections.
BULK = "tune.bufsize 262144"

# What the tables call reencrypting() and pooling().
TCP, POOLING = "HAProxy, TCP mode", "HAProxy, pooling"


def reencrypting(
    lab: Lab,
    origin: Daemon,
    tuning: str = "",
    inside: str = "http/1.1",
    host: Host = LOOPBACK,
    cores: Sequence[int] = (),
) -> Daemon:
    """TLS on both sides, and no HTTP. The two ends speak the protocol `inside` through it."""
    bind, server = _tls(lab, inside, inside)
    return _start(lab, origin, f"{tuning}\ndefaults\nmode tcp", bind, server, host, cores)


def http(
    lab: Lab,
    origin: Daemon,
    onward: str,
    tuning: str = "",
    host: Host = LOOPBACK,
    cores: Sequence[int] = (),
    rule: str = "",
) -> Daemon:
    """An HTTP proxy that speaks the protocol `onward` to its next hop."""
    bind, server = _tls(lab, "h2,http/1.1", onward)
    settings = f"{tuning}\ndefaults\nmode http\nhttp-reuse always"
    return _start(lab, origin, settings, f"{bind}\n{rule}", server, host, cores)


def pooling(lab: Lab, next_hop: Daemon, host: Host = LOOPBACK, cores: Sequence[int] = ()) -> Daemon:
    """As it is deployed: with its default buffers, and with all clients sharing HTTP/2 onward."""
    return http(lab, next_hop, "h2", host=host, cores=cores)


def like_for_like(
    lab: Lab, next_hop: Daemon, reuse: str, host: Host = LOOPBACK, cores: Sequence[int] = ()
) -> Daemon:
    """Not as it is deployed: like a middlebox on a channel, it makes no ticket and uses none. With
    the `reuse` "never", it also connects onward for each client."""
    bind, server = _tls(lab, "h2", "h2")
    settings = f"tune.ssl.cachesize 0\ndefaults\nmode http\nhttp-reuse {reuse}"
    bind, server = f"{bind} no-tls-tickets", f"{server} no-tls-tickets no-ssl-reuse"
    return _start(lab, next_hop, settings, bind, server, host, cores)


def passthrough(lab: Lab, origin: Daemon) -> Daemon:
    settings = "tune.pipesize 1048576\ndefaults\nmode tcp\n"
    settings += "option splice-request\noption splice-response"
    by_name = f"""
        tcp-request inspect-delay 5s
        tcp-request content accept if {{ req.ssl_sni -i {ORIGIN} }}
        tcp-request content reject if WAIT_END"""
    return _start(lab, origin, settings, by_name, "")


def _tls(lab: Lab, accepted: str, onward: str) -> tuple[str, str]:
    both = lab.write("pem", "".join(path.read_text() for path in lab.origin_keys()))
    common = f"ssl ssl-min-ver TLSv1.3 ciphersuites {SUITE}"
    verify = f"verify required ca-file {lab.ca} verifyhost {ORIGIN} sni str({ORIGIN})"
    return (
        f"{common} crt {both} curves {GROUP} alpn {accepted}",
        f"{common} {verify} alpn {onward}",
    )


def _start(
    lab: Lab,
    next_hop: Daemon,
    settings: str,
    bind: str,
    server: str,
    host: Host = LOOPBACK,
    cores: Sequence[int] = (),
) -> Daemon:
    address = lab.address(host)
    config = f"""global
        nbthread 1
        maxconn 2000
        {settings}
        timeout connect 30s
        timeout client 60s
        timeout server 60s
        listen proxy
        bind {address} {bind}
        server next {next_hop.address} {server}
"""
    command = ["haproxy", "-db", "-f", str(lab.write("cfg", config))]
    return lab.start(lab.on_group(command), address, cores or lab.own_core())
