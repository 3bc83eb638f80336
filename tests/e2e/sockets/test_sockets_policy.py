"""The socket library under the machine's policy: rules by program, tunnels, and what is lent."""

import hashlib
import os
import shutil
import socket
import sys

import pytest
from connections import reset
from harness import BUILD, HELLO, ORIGIN, is_listening, run
from nesting import keys_of, server_with
from refusals import assert_logged
from socket_daemon import AS_NOBODY, NOBODY, Daemon, last_privileged_port, needs_root
from socket_program import (
    CHAIN,
    DISABLE,
    IDENTITY,
    KEY,
    REPORT,
    TRUSTED,
    TTL,
    dial,
    drain,
    failure,
    fetch,
    get,
    serve,
    tls,
)
from tunnelling import Target, echo


def under(world, rules, *arguments):
    env = {**os.environ, "HOPSEAL_TEST_POLICY": str(world.write_config({"version": 1, **rules}))}
    return Daemon(world, *arguments, client=BUILD / "tests" / "policy-client", env=env)


def attempt(port, *options):
    return failure(dial, port, *options)


def test_each_program_gets_its_own_section(world, stranger):
    nginx = world.nginx(cert=world.ca.server(ORIGIN, "localhost"))
    with under(world, {"programs": [{"path": sys.executable, "cacert": stranger.pem}]}) as daemon:
        assert daemon.run(attempt, nginx.port, TRUSTED, world.ca.pem) == "EACCES"
        assert_logged(daemon.listener, "origin-certificate", "policy rule cacert at")
        command = [BUILD / "examples/example-client", "localhost", nginx.port, "/hello.txt"]
        assert run(*command, env=daemon.linked).stdout.endswith(HELLO)


def test_a_ticket_from_another_program_does_not_spare_a_staple(world):
    def client(port):
        return failure(lambda: fetch(dial(port, TTL, 60)))

    lax, port = shutil.copy(sys.executable, world.file("python")), world.nginx().port
    with under(world, {"programs": [{"path": sys.executable, "cert-status": True}]}) as daemon:
        assert daemon.run(client, port, executable=lax) is None
        assert daemon.run(client, port) == "EACCES"
        assert_logged(daemon.listener, "origin-certificate", "policy rule cert-status at")


def test_a_listener_keeps_to_the_policys_versions(world):
    def server(cert, key):
        import ssl

        listener, port = serve(CHAIN, cert, KEY, key)

        def shake(version):
            context = ssl._create_unverified_context()
            context.maximum_version = version
            try:
                return context.wrap_socket(socket.create_connection(("127.0.0.1", port))).version()
            except ssl.SSLError:
                return None

        return shake(ssl.TLSVersion.TLSv1_2), shake(ssl.TLSVersion.TLSv1_3)

    with under(world, {"tlsv1.3": True}) as daemon:
        assert daemon.run(server, *keys_of(world.ca.server()).values()) == [None, "TLSv1.3"]
        assert_logged(daemon.listener, "tls", "no common TLS version")


@pytest.mark.parametrize("layers", [[], [{}, {}]])
def test_a_tunnel_carries_the_bytes_on_an_audited_channel(world, layers):
    def client(port):
        import json
        import threading

        sock, data = dial(port), bytes(range(256)) * 8000
        threading.Thread(target=lambda: (sock.sendall(data), sock.shutdown(socket.SHUT_WR))).start()
        assert drain(sock) == data
        return json.loads(get(sock, REPORT)), get(sock, IDENTITY)

    with Target(echo) as target:
        waf = world.middlebox(server_with(world, layers, tunnels=[str(target)]))
        rules = {"names": [ORIGIN], "tunnel": target, "require": "waf.test", "layers": layers}
        with under(world, {"origins": [rules]}) as daemon:
            report, identity = daemon.run(client, waf.port)
    assert (report["verdict"], identity, len(report["layers"])) == ("audited", ORIGIN, len(layers))
    assert [party["name"] for party in report["path"]] == ["waf.test", ORIGIN]
    assert report["id"] == waf.reports()[0]["id"].replace("-", "." if layers else "-")


@pytest.mark.parametrize("layers", [[], [{}]])
def test_a_tunnel_delivers_what_was_written_before_close(world, layers):
    def client(port):
        dial(port).sendall(bytes(3_000_000))

    with Target(lambda peer: hashlib.sha256(drain(peer)).digest()) as target:
        server = server_with(world, layers, tunnels=[str(target)])
        with under(world, {"tunnel": target, "layers": layers}) as daemon:
            daemon.run(client, server.port)
            assert target.outcome() == hashlib.sha256(bytes(3_000_000)).digest()


def test_a_tunnel_is_held_to_the_parts_that_must_be_sealed(world):
    def client(port):
        import json

        return json.loads(get(dial(port), REPORT))["sealed"]

    with Target(echo) as target:
        sealed, bare = (
            world.server(tunnels=[str(target)], seal=seal) for seal in (["request-body"], [])
        )
        with under(world, {"tunnel": target, "require-sealed": "request-body"}) as daemon:
            assert daemon.run(client, sealed.port) == ["request-body"]
            assert daemon.run(attempt, bare.port) == "EACCES"
            assert_logged(daemon.listener, "path", "policy rule require-sealed at")
    with under(world, {"require-sealed": "request-body"}) as daemon:
        assert daemon.run(attempt, sealed.port) == "EACCES"
        assert_logged(daemon.listener, "verdict", "names no `tunnel`")


def test_a_disabled_suite_is_refused_in_a_layer(world):
    with Target(echo) as target:
        server = server_with(world, [{}], tunnels=[str(target)])
        with under(world, {"tunnel": target, "layers": [{}]}) as daemon:
            suite = "TLS_CHACHA20_POLY1305_SHA256"
            assert daemon.run(attempt, server.port, DISABLE, suite) == "EACCES"
            assert_logged(daemon.listener, "segment-policy", "TLS_DISABLE_CIPHER rules out")


def test_a_tunnel_that_is_refused_or_cut_is_an_error(world):
    def cut(port):
        sock = dial(port)
        sock.sendall(b"x")
        return failure(drain, sock)

    with Target(lambda peer: (peer.recv(1), reset(peer))) as target:
        with under(world, {"tunnel": target}) as daemon:
            assert daemon.run(cut, world.server(tunnels=[str(target)]).port) == "ECONNRESET"
            assert_logged(daemon.listener, "connection")
            assert daemon.run(attempt, world.server().port) == "ECONNREFUSED"
            assert_logged(daemon.listener, "status", "403")
            assert daemon.run(attempt, world.nginx().port) == "EACCES"
            assert_logged(daemon.listener, "verdict")


def test_a_second_path_confirms_a_tunnel_with_the_programs_certificate(world):
    with Target(echo) as target:
        server, impostor = (
            world.server(tunnels=[str(target)], client_ca=world.ca.pem) for _ in range(2)
        )
        alice = world.ca.client("alice")
        with under(world, {"tunnel": target, "second-path": server}) as daemon:
            assert daemon.run(attempt, server.port, CHAIN, alice.pem, KEY, alice.key) is None
            assert daemon.run(attempt, impostor.port, CHAIN, alice.pem, KEY, alice.key) == "EACCES"
            assert_logged(daemon.listener, "second-path")


def test_a_server_that_the_program_distrusts_is_not_learned(world, stranger):
    known, port = world.file("known"), world.nginx().port
    with under(world, {"known-origins": known}) as daemon:
        assert (daemon.run(attempt, port, TRUSTED, stranger.pem), known.exists()) == (
            "EACCES",
            False,
        )
        assert_logged(daemon.listener, "origin-certificate")
        assert (daemon.run(attempt, port, TRUSTED, world.ca.pem), known.exists()) == (None, True)


@needs_root
def test_the_daemons_proxy_password_is_not_lent(world):
    def proxy(peer):
        head = b""
        while b"\r\n\r\n" not in head and (more := peer.recv(4096)):
            head += more
        return head.lower()

    for user, lent in (({}, True), (AS_NOBODY, False)):
        with Target(proxy) as target, under(world, {}, "-x", f"http://a:b@{target}") as daemon:
            assert daemon.run(attempt, 443, **user)
            assert_logged(daemon.listener, "connection", f"the proxy {target}")
            assert target.outcome().startswith(b"connect ")
            assert (b"proxy-authorization" in target.outcome()) == lent


def test_an_audit_without_a_tunnel_is_refused(world):
    with under(world, {"require-audit": True}) as daemon:
        assert daemon.run(attempt, world.server().port) == "EACCES"
        assert_logged(daemon.listener, "verdict", "names no `tunnel`")


@needs_root
@pytest.mark.parametrize("user", ["nobody", NOBODY.pw_uid, "root"])
def test_keys_are_lent_only_to_the_named_users_and_never_read(world, user):
    def both(key, nginx_port):
        assert failure(open, key) == "EACCES"
        who = fetch(dial(nginx_port), "/who")
        if error := failure(serve):
            return who, error
        listener, port = serve()
        assert failure(get, listener, KEY) == "ENOPROTOOPT"
        return who, get(dial(port), IDENTITY)

    nginx = world.nginx(f"""ssl_verify_client optional; ssl_client_certificate {world.ca.pem};
                            location /who {{ return 200 $ssl_client_verify; }}""")
    cert = world.ca.server()
    lend = {"users": user, "server-keys": [keys_of(cert)]}
    lend["client-key"] = keys_of(world.ca.client("alice"))
    with under(world, {"programs": [{"path": sys.executable, "lend": lend}]}) as daemon:
        result = daemon.run(both, cert.key, nginx.port, **AS_NOBODY)
    assert result == (["NONE", "ENOKEY"] if user == "root" else ["SUCCESS", ORIGIN])
    if user == "root":
        assert_logged(daemon.listener, "config", "a server needs TLS_CERTIFICATE_CHAIN")


@needs_root
def test_only_a_lent_port_is_bound(world):
    def server(ports):
        return [failure(tls().bind, ("127.0.0.1", port)) for port in ports]

    port = last_privileged_port()
    if port < 2 or is_listening(port):
        pytest.skip("this machine has no free privileged port")
    with under(world, {"lend": {"users": "nobody", "ports": port}}) as daemon:
        assert daemon.run(server, [port, port - 1], **AS_NOBODY) == [None, "EACCES"]
        assert_logged(daemon.listener, "config", f"may not bind port {port - 1}")


def test_lending_needs_users(world):
    policy = world.write_config({"version": 1, "lend": {"ports": 443}})
    result = world.client("--policy", policy, "https://127.0.0.1:1/")
    assert result.code == 2
    assert "users" in result.err
