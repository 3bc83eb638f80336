"""Timeouts and limits: each ends in a refusal, a metric and a line in the log."""

import contextlib
import socket
import time

import pytest
from application import running_application
from harness import HELLO, ORIGIN, wait_until
from operator_tools import (
    Admin,
    Http2,
    errors,
    frame,
    get,
    held_application,
    in_background,
    tcp,
    tls,
)
from tunnelling import Target, connect, echo, forward, say
from wire import Tap

LIMIT, TIMEOUT = 'refusals_total{check="limit"}', 'failures_total{check="timeout"}'


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionError:
        return True


def test_connections(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "workers": 2, "limits": {"connections": 2}})
    with tls(world, server), tls(world, server) as second, tcp(server) as third:
        assert is_closed(third)
        assert get(second) == (200, HELLO)
    errors(server, "more than 2 connections")
    admin.expect(LIMIT, 1)
    admin.expect("connections", 0)
    assert world.curl(server).out == HELLO


def test_per_ip(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "workers": 2, "limits": {"per-ip": 1}})
    with tls(world, server):
        assert world.curl(server).code != 0
        assert world.curl(server, "/hello.txt", "--interface", "127.0.0.2").out == HELLO
    errors(server, "from one address")
    admin.expect(LIMIT, 1)
    admin.expect("connections", 0)
    assert world.curl(server).out == HELLO


def test_unconfirmed_channels(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "limits": {"unconfirmed": 1}})
    with Tap(server, limit=(None, 0)) as tap:
        stuck = in_background(world.fetch, tap)
        admin.expect("unconfirmed_channels", 1)
        assert "more than 1 unconfirmed channels" in world.fetch(server).err
        assert world.curl(server).out == HELLO
        tap.allow(1, None)
        assert stuck.result().out == HELLO
    admin.expect(LIMIT, 1)
    assert world.fetch(server).out == HELLO


def test_streams(world):
    with held_application() as application:
        top = {"limits": {"streams": 2}}
        server = world.server(root=None, backend=application.url, top=top)
        with tls(world, server, "h2") as connection:
            peer = Http2(connection)
            connection.sendall(b"".join(map(Http2.request, (1, 3, 5))))
            assert peer.next(Http2.RESET) == (7).to_bytes(4)  # REFUSED_STREAM
            errors(server, "limits: streams")


def test_a_reset_flood(world):
    server = world.server()
    cancel = (8).to_bytes(4)
    flood = b"".join(Http2.request(n) + frame(Http2.RESET, 0, n, cancel) for n in range(1, 4000, 2))
    with tls(world, server, "h2") as connection:
        Http2(connection)
        with contextlib.suppress(OSError):
            connection.sendall(flood)
        assert errors(server, "too fast")[0]["error"]["check"] == "limit"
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
    with tcp(daemon) as connection:
        connection.sendall(b"\x16\x03\x01")
        errors(daemon, "the handshake took too long")
    admin.expect(TIMEOUT, 1)


def test_a_head_that_drips_gains_no_time(world):
    server = world.server(top={"timeouts": {"idle": "1s"}})
    with tls(world, server) as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nx: ")

        def drip():
            with contextlib.suppress(OSError):
                connection.sendall(b"a")
            return "took more than" in server.output.read_text()

        wait_until(drip, "the refusal")


@pytest.mark.parametrize("kind", ["server", "middlebox"])
def test_a_slow_head_on_a_channel(world, kind):
    top = {"timeouts": {"idle": "1s"}}
    daemon = world.server(top=top) if kind == "server" else world.middlebox(world.server(), top=top)
    with Tap(daemon, limit=(6, None)) as tap:  # the handshake, and a part of the head
        assert world.fetch(tap, "/", "-H", "x-big: " + "a" * 50000).code != 0
    errors(daemon, "a request's head did not arrive")


def test_a_next_hop_that_never_accepts(world):
    with socket.create_server(("127.0.0.1", 0), backlog=0) as full:
        with socket.create_connection(full.getsockname()):
            top = {"timeouts": {"connect": "200ms", "handshake": "1h"}}
            waf = world.middlebox("{}:{}".format(*full.getsockname()), top=top)
            assert world.fetch(waf).error["check"] == "timeout"


def test_a_stalled_upload_gets_408(world):
    with running_application() as application:
        top = {"timeouts": {"idle": "1s"}}
        server = world.server(root=None, backend=application.url, top=top)
        with tls(world, server) as connection:
            assert get(connection, "/", "Content-Length: 5\r\n")[0] == 408
        errors(server, "made no progress for 1 s")


def test_a_client_that_does_not_read_is_cut(world):
    with (world.www / "big").open("wb") as file:
        file.truncate(1 << 30)
    server = world.server(top={"timeouts": {"idle": "1s"}})
    with tls(world, server) as connection:
        connection.sendall(f"GET /big HTTP/1.1\r\nHost: {ORIGIN}\r\n\r\n".encode())
        errors(server, "made no progress")


def test_a_relayed_exchange_that_stalls_is_reset(world):
    with held_application() as application:
        server = world.server(root=None, backend=application.url)
        waf = world.middlebox(server, top={"timeouts": {"idle": "1s"}})
        assert world.fetch(waf).error["check"] == "timeout"
        errors(waf, "made no progress")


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
            errors(waf, "was idle for 1.5 s")
            assert is_closed(connection)
