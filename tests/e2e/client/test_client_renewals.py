"""Renewals and SIGHUP in the client's long-running commands."""

import http.client
import json
import os
import signal
import socket
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from certificates import as_client, public_key
from connections import client_context, connect, handshake, read_to_end
from field_pki import leaf_of
from harness import BUILD, HELLO, ORIGIN, URL, free_port, program, wait_until
from nesting import keys_of
from operator_tools import events
from renewals import crl, live, logging, put
from socket_daemon import Daemon
from socket_program import dial, failure, serve
from tunnelling import Target, echo, forward, local, say

POLICY_CLIENT = BUILD / "tests" / "policy-client"


@contextmanager
def saying(client, words):
    before = client.output.read_text().count(words)
    yield
    wait_until(lambda: client.output.read_text().count(words) > before, words)


def get(proxy, path="/hello.txt"):
    """The body, or the name of the check that refused."""
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=30)
    try:
        connection.request("GET", path)
        response = connection.getresponse()
        return response.getheader("hopseal-check") or response.read()
    finally:
        connection.close()


def rules(**keys):
    return json.dumps({"version": 1, **keys}, default=str).encode()


def test_proxy_waits_for_a_list_and_then_drops_its_pooled_session(world):
    path = put(world.file("live.crl"), crl(world.ca))
    proxy = world.proxy(world.server(), "--crlfile", path)
    assert get(proxy) == HELLO
    with saying(proxy, "reload-failed"):
        put(path, b"half a file")
    assert get(proxy) == HELLO
    put(path, crl(world.ca, world.ca.server(), starts=2))
    wait_until(lambda: get(proxy) != HELLO, "the refusal")
    # The report is written after the response.
    errors = wait_until(lambda: [r["error"] for r in proxy.reports() if r["error"]], "its report")
    assert "was revoked" in errors[0]["message"]


def test_proxy_renews_its_certificate_beside_a_missing_file(world):
    nginx = world.nginx(f"""ssl_verify_client on; ssl_client_certificate {world.ca.pem};
                            location /who {{ return 200 $ssl_client_s_dn; }}""")
    mine, path = live(world, world.ca.client("alice")), put(world.file("live.crl"), crl(world.ca))
    proxy = world.proxy(nginx, *as_client(mine), "--crlfile", path)
    with saying(proxy, "does not match"):
        put(mine.pem, world.ca.client("bob").pem)
    assert b"alice" in get(proxy, "/who")
    with saying(proxy, "reloaded"):
        path.unlink()
        put(mine.key, world.ca.client("bob").key)
    assert b"bob" in get(proxy, "/who")


@pytest.mark.parametrize("kind", ["anchors", "pin", "policy", "policy's list"])
def test_proxy_follows_each_kind_of_file(world, stranger, kind):
    path, server = world.file("live"), world.ca.server()
    option, first, second, check = {
        "anchors": ("--cacert", world.ca.pem, stranger.pem, "origin-certificate"),
        "pin": ("--pinnedpubkey", public_key(server), public_key(stranger), "pin"),
        "policy": ("--policy", rules(), rules(require="waf.test"), "path"),
        "policy's list": ("--policy", crl(world.ca), crl(world.ca, server), "origin-certificate"),
    }[kind]
    named = put(path, first)
    if kind == "policy's list":
        named = put(world.file("policy"), rules(crlfile=path))
    proxy = world.proxy(world.server(), option, named)
    assert get(proxy) == HELLO
    with saying(proxy, "reloaded"):
        put(path, second)
    assert get(proxy) == check


def test_the_machines_policy_binds_once_it_appears_and_its_loss_lifts_nothing(world):
    path, port = world.file("machine.yaml"), free_port()
    command = [POLICY_CLIENT, "proxy", "--listen", port, *world.trust(), "--via", world.server()]
    proxy = world.start(port, *command, URL, env={**os.environ, "HOPSEAL_TEST_POLICY": str(path)})
    assert get(proxy) == HELLO
    with saying(proxy, "reloaded"):
        put(path, rules(require="waf.test"))
    for damage, words in ((lambda: put(path, b""), "it is empty"), (path.unlink, "No such file")):
        with saying(proxy, words):
            damage()
            proxy.process.send_signal(signal.SIGHUP)
        assert get(proxy) == "path"


def test_only_sighup_reads_the_configuration_again_and_pipes_are_read_once(world):
    config, port = world.write_config({}), free_port()
    pipes = []
    for content in (world.ca.pem.read_bytes(), b"x-from: pipe\n"):
        reader, writer = os.pipe()
        os.write(writer, content)
        os.close(writer)
        pipes.append(reader)
    path = put(world.file("live.crl"), crl(world.ca))
    command = [program("client"), "proxy", "--listen", port, "--config", config, "--crlfile", path]
    command += ["--cacert", f"/dev/fd/{pipes[0]}", "-H", f"@/dev/fd/{pipes[1]}"]
    nginx = world.nginx("location /from { return 200 $http_x_from; }")
    proxy = world.start(port, *command, "--via", nginx, URL, pass_fds=pipes)
    for reader in pipes:
        os.close(reader)
    with saying(proxy, "reloaded"):
        put(config, b"colour: blue")
        put(path, crl(world.ca))
    assert "colour" not in proxy.output.read_text()
    with saying(proxy, 'unknown key "colour"'):
        proxy.process.send_signal(signal.SIGHUP)
    assert get(proxy, "/from") == b"pipe"
    with saying(proxy, "reloaded: SIGHUP"):
        put(config, b"require-audit: true")
        proxy.process.send_signal(signal.SIGHUP)
    assert get(proxy, "/from") == "verdict"


def through_socks(listener, target):
    peer = connect(listener)
    peer.sendall(b"\5\1\0\5\1\0\1" + socket.inet_aton("127.0.0.1") + target.port.to_bytes(2, "big"))
    with peer.makefile("rb") as replies:
        replies.read(12)
    return peer


@pytest.mark.parametrize("command", ["forward", "socks"])
def test_an_open_tunnel_outlasts_a_list_until_one_revokes_its_middlebox(world, command):
    path = put(world.file("live.crl"), crl(world.ca))
    with Target(echo) as target:
        waf = world.middlebox(world.server(tunnels=[target]))
        if command == "forward":
            client = forward(world, waf, target, "--crlfile", path)
        else:
            client = local(world, "socks", waf, "--crlfile", path)

        def open_tunnel():
            return connect(client) if command == "forward" else through_socks(client, target)

        with open_tunnel() as old:
            say(old)
            with saying(client, "reloaded"):
                put(path, crl(world.ca, world.ca.client("alice")))
            say(old)
            with saying(client, "reloaded: SIGHUP"):
                put(path, crl(world.ca, world.ca.middlebox()))
                client.process.send_signal(signal.SIGHUP)
            # The refusal's reset may arrive before connect() returns.
            with suppress(ConnectionResetError), open_tunnel() as new:
                assert read_to_end(new) == b""
            assert read_to_end(old) == b""
        for report in client.tunnels(2):
            assert report["error"]["check"] == "middlebox-certificate"
            assert "waf.test was revoked" in report["error"]["message"]
        established, table = f":{waf.port:04X} 01 ", Path("/proc/net/tcp")
        wait_until(lambda: established not in table.read_text(), "the channel's end")


# ---- The socket daemon ----


def attempt(port):
    return failure(dial, port)


@pytest.mark.parametrize("by_policy", [False, True])
def test_the_socket_daemon_renews_its_lists_and_keeps_good_ones(world, by_policy):
    server, path = world.server(), put(world.file("live.crl"), crl(world.ca))
    policy = put(world.file("policy"), rules(origins=[{"names": ORIGIN, "crlfile": path}]))
    with Daemon(world, *(("--policy", policy) if by_policy else ("--crlfile", path))) as daemon:
        with logging(daemon.listener, "reload-failed", "live.crl"):
            put(path, b"half a file")
            daemon.listener.process.send_signal(signal.SIGHUP)
        assert events(daemon.listener, "reloaded") == ["SIGHUP"]
        assert daemon.run(attempt, server.port) is None
        with logging(daemon.listener, "reloaded"):
            put(path, crl(world.ca, world.ca.server()))
        assert daemon.run(attempt, server.port) == "EACCES"
        daemon.logs("was revoked")


def test_a_listener_gets_its_lent_certificate_renewed(world):
    def server():
        listener, port = serve()
        print(port, flush=True)
        while True:
            listener.accept()

    def serial_shown():
        with handshake(client_context(world, None), listener) as connection:
            return int(connection.getpeercert()["serialNumber"], 16)

    cert, renewed = live(world, world.ca.server()), world.ca.server(ORIGIN, "renewed.test")
    lend = {"users": os.getuid(), "server-keys": [keys_of(cert)]}
    with Daemon(world, "--policy", put(world.file("policy"), rules(lend=lend))) as daemon:
        listener = world.spawn(0, *daemon.command(server), env=daemon.preloaded)
        listener.port = int(wait_until(listener.output.read_text, "the port"))
        assert serial_shown() == leaf_of(cert).serial_number
        with logging(daemon.listener, "reloaded"):
            live(world, renewed, cert)
        assert serial_shown() == leaf_of(renewed).serial_number
