"""Timeouts and limits: each ends in a refusal, a metric and a line in the log."""

import contextlib
import time

import pytest
from application import held_application, running_application
from connections import connect, connect_tls, deaf_address, http1_get
from harness import HELLO, ORIGIN, in_background, wait_until
from http2 import CANCEL, REFUSED, RST, Peer, frame, get, u32
from operator_tools import Admin
from origins import gateway
from refusals import assert_logged, assert_refused
from tap import Tap
from tunnelling import Target, echo, forward, say

LIMIT, TIMEOUT = 'refusals_total{check="limit"}', 'failures_total{check="timeout"}'


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def test_connections(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "workers": 2, "limits": {"connections": 2}})
    with connect_tls(world, server), connect_tls(world, server) as second, connect(server) as third:
        assert is_closed(third)
        assert http1_get(second) == (200, HELLO)
    assert_logged(server, "limit", "more than 2 connections")
    admin.expect(LIMIT, 1)
    admin.expect("connections", 0)
    assert world.curl(server).out == HELLO


def test_per_ip(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "workers": 2, "limits": {"per-ip": 1}})
    with connect_tls(world, server):
        assert world.curl(server).code != 0
        assert world.curl(server, "/hello.txt", "--interface", "127.0.0.2").out == HELLO
    assert_logged(server, "limit", "from one address")
    admin.expect(LIMIT, 1)
    admin.expect("connections", 0)
    assert world.curl(server).out == HELLO


def test_unconfirmed_channels(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "limits": {"unconfirmed": 1}})
    with Tap(server, limit=(None, 0)) as tap:
        stuck = in_background(world.fetch, tap)
        admin.expect("unconfirmed_channels", 1)
        assert_refused(world.fetch(server), "limit", "more than 1 unconfirmed channels")
        assert world.curl(server).out == HELLO
        tap.allow(1, None)
        assert stuck.result().out == HELLO
    admin.expect(LIMIT, 1)
    assert world.fetch(server).out == HELLO


def test_streams(world):
    with held_application() as application:
        top = {"limits": {"streams": 2}}
        server = world.server(root=None, backend=application.url, top=top)
        with connect_tls(world, server, "h2") as connection:
            peer = Peer(connection).greet()
            connection.sendall(b"".join(get(stream=number) for number in (1, 3, 5)))
            assert peer.until(RST)[2] == u32(REFUSED)
            assert_logged(server, "limit", "limits: streams")


def test_a_reset_flood(world):
    server = world.server()
    flood = b"".join(get(stream=n) + frame(RST, n, u32(CANCEL)) for n in range(1, 4000, 2))
    with connect_tls(world, server, "h2") as connection:
        Peer(connection).greet()
        with contextlib.suppress(OSError):
            connection.sendall(flood)
        assert_logged(server, "limit", "too fast")
    assert world.curl(server).out == HELLO


@pytest.mark.parametrize("protocol", ["--http1.1", "--http2", "channel"])
def test_header_bytes(world, protocol):
    admin = Admin()
    server = world.server(top={"admin": admin, "limits": {"header-bytes": 2048}})

    def ask(size):
        arguments = ["/hello.txt", "-H", "x-big: " + "a" * size]
        if protocol == "channel":
            return world.fetch(server, *arguments)
        return world.curl(server, *arguments, protocol)

    assert ask(1000).out == HELLO
    assert ask(3000).out != HELLO
    admin.expect(LIMIT, 1)
    assert server.reports(2)[1]["error"]["check"] == "limit"


@pytest.mark.parametrize("kind", ["server", "middlebox"])
def test_a_slow_handshake(world, kind):
    admin = Admin()
    top = {"admin": admin, "timeouts": {"handshake": "200ms"}}
    daemon = world.server(top=top) if kind == "server" else world.middlebox("127.0.0.1:1", top=top)
    with connect(daemon) as connection:
        connection.sendall(b"\x16\x03\x01")
        assert_logged(daemon, "timeout", "the handshake took too long")
    admin.expect(TIMEOUT, 1)


def test_a_head_that_drips_gains_no_time(world):
    server = world.server(top={"timeouts": {"idle": "1s"}})
    with connect_tls(world, server) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nx: ")

        def drip():
            with contextlib.suppress(OSError):
                connection.sendall(b"a")
            return "took more than" in server.output.read_text()

        wait_until(drip, "the refusal")
        assert_logged(server, "timeout", "took more than")


@pytest.mark.parametrize("kind", ["server", "middlebox"])
def test_a_slow_head_on_a_channel(world, kind):
    top = {"timeouts": {"idle": "1s"}}
    daemon = world.server(top=top) if kind == "server" else world.middlebox(world.server(), top=top)
    with Tap(daemon, limit=(6, None)) as tap:  # the handshake, and a part of the head
        assert world.fetch(tap, "/", "-H", "x-big: " + "a" * 50000).code != 0
    assert_logged(daemon, "timeout", "a request's head did not arrive")


def test_a_next_hop_that_never_accepts(world):
    with deaf_address() as next_hop:
        top = {"timeouts": {"connect": "200ms", "handshake": "1h"}}
        waf = world.middlebox(next_hop, top=top)
        assert world.fetch(waf).error["check"] == "timeout"


def test_a_gateways_next_hop_that_never_accepts(world):
    """The timeout is above the default of 5 s, so a lower bound shows that it is the one in use."""
    top = {"timeouts": {"connect": "6s", "handshake": "1h", "idle": "1h"}}
    with deaf_address() as next_hop:
        front = gateway(world, next_hop, top=top)
        began = time.monotonic()
        assert world.curl(front, "/", "-m", "60").out.startswith(b"504")
        assert time.monotonic() - began > 5.5
    assert_logged(front, "timeout", next_hop, status=504)


def test_a_stalled_upload_gets_408(world):
    with running_application() as application:
        top = {"timeouts": {"idle": "1s"}}
        server = world.server(root=None, backend=application.url, top=top)
        with connect_tls(world, server) as connection:
            assert http1_get(connection, "/", "Content-Length: 5\r\n")[0] == 408
        assert_logged(server, "timeout", "made no progress for 1 s")


def test_a_client_that_does_not_read_is_cut(world):
    with (world.www / "big").open("wb") as file:
        file.truncate(1 << 30)
    server = world.server(top={"timeouts": {"idle": "1s"}})
    with connect_tls(world, server) as connection:
        connection.sendall(f"GET /big HTTP/1.1\r\nHost: {ORIGIN}\r\n\r\n".encode())
        assert_logged(server, "timeout", "made no progress")


def test_a_relayed_exchange_that_stalls_is_reset(world):
    with held_application() as application:
        server = world.server(root=None, backend=application.url)
        waf = world.middlebox(server, top={"timeouts": {"idle": "1s"}})
        assert world.fetch(waf).error["check"] == "timeout"
        assert_logged(waf, "timeout", "made no progress")


def test_progress_and_backend_timeout_both_outlast_idle(world):
    def answer(handler, _):
        time.sleep(1.5)
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 15\r\n\r\n")
        for _ in range(15):
            time.sleep(0.1)
            handler.wfile.write(b"a")

    with running_application() as application:
        application.answer = answer
        top = {"timeouts": {"idle": "1s"}}
        server = world.server(root=None, backend=application.url, backend_timeout="1m", top=top)
        assert world.curl(server).out == b"a" * 15


@pytest.mark.parametrize("mode", ["terminate", "passthrough"])
def test_a_tunnel_lasts_while_it_is_used_and_no_longer(world, mode):
    with Target(echo) as target:
        top = {"timeouts": {"tunnel-idle": "1500ms"}}
        waf = world.middlebox(world.server(tunnels=[str(target)]), mode=mode, top=top)
        with connect(forward(world, waf, target)) as connection:
            until = time.monotonic() + 2
            while time.monotonic() < until:
                say(connection)
                time.sleep(0.05)
            assert_logged(waf, "timeout", "was idle for 1.5 s")
            assert is_closed(connection)
