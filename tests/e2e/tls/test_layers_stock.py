"""Inner layers directly inside ordinary TLS, with socat, gnutls-cli and Python's TLS as peers."""

import contextlib
import os
import socket
import threading
from pathlib import Path

import pytest
from certificates import signed_again
from connections import read_all, server_context
from cryptography import x509
from harness import HELLO, ORIGIN, free_port, run, wait_until
from nesting import (
    GNUTLS,
    assert_not_served,
    assert_served,
    ciphers,
    fetch_with,
    keys_of,
    layer_cert,
    server_with,
)
from refusals import assert_refused
from tunnelling import Target, converse, forward

REQUEST = f"GET /hello.txt HTTP/1.1\r\nHost: {ORIGIN}\r\nConnection: close\r\n\r\n".encode()
each_library = pytest.mark.parametrize("library", ["openssl", "gnutls"])


def alternating(count):
    return [GNUTLS if at % 2 else {} for at in range(count)]


def socat_clients(world, via, count):
    """A plain port that leads to `via` through that many layers."""
    for _ in range(count):
        port = free_port()
        tls = f"OPENSSL:{via},cafile={world.ca.pem},snihost={ORIGIN},commonname={ORIGIN}"
        via = world.start(port, "socat", "-t30", f"TCP-LISTEN:{port},bind=127.0.0.1,reuseaddr", tls)
    return via


def socat_server(world, cert, target):
    port, files = free_port(), f"cert={cert.pem},key={cert.key}"
    tls = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,reuseaddr,{files},verify=0"
    return world.start(port, "socat", "-t30", tls, f"TCP:{target}")


def socat_servers(world, certs):
    """A stock chain with these certificates, outermost first, that ends at nginx."""
    via = world.nginx(cert=certs[-1])
    for cert in reversed(certs[:-1]):
        via = socat_server(world, cert, via)
    return via


def chain_certs(world, count):
    return [layer_cert(world, number) for number in range(count)]


def ask_and_half_close(via):
    return run("socat", "-t30", "-", f"TCP:{via}", input=REQUEST).stdout


def first_error(server):
    return wait_until(
        lambda: [line["error"] for line in server.log() if line.get("error")], "an error"
    )[0]


@pytest.mark.parametrize("k", range(1, 9))
def test_socat_chained_k_times_reaches_our_server(world, k):
    server = server_with(world, alternating(k - 1))
    assert ask_and_half_close(socat_clients(world, server, k)).endswith(HELLO)
    report = server.reports()[0]
    assert report["verdict"] == "plain"
    assert len({layer["cipher"] for layer in report["layers"]}) == k - 1


@pytest.mark.parametrize("k", range(1, 9))
def test_our_client_reaches_socat_chained_k_times(world, k):
    result = fetch_with(world, socat_servers(world, chain_certs(world, k)), alternating(k - 1))
    assert_served(result, "plain")
    assert len(set(ciphers(result))) == k - 1


@each_library
def test_a_stock_client_with_too_few_layers_gets_nothing(world, library):
    server = server_with(world, [{}, {"library": library}])
    assert ask_and_half_close(socat_clients(world, server, 2)) == b""
    error = first_error(server)
    assert (error["check"], error["message"][:15]) == ("layers", "inner layer 2: ")


def test_a_stock_client_with_too_many_layers_gets_nothing(world):
    server = server_with(world, [{}])
    assert HELLO not in ask_and_half_close(socat_clients(world, server, 3))
    assert "the peer has more layers" in first_error(server)["message"]
    assert first_error(server)["check"] == "protocol"


@each_library
def test_a_stock_server_with_too_few_layers(world, library):
    result = fetch_with(
        world, socat_servers(world, chain_certs(world, 2)), [{}, {"library": library}]
    )
    assert_refused(result, "tls", "inner layer 2: ", "does not speak TLS")


def test_a_stock_server_with_too_many_layers(world):
    result = fetch_with(world, socat_servers(world, chain_certs(world, 3)), [{}], "-f")
    assert_refused(result, "status", "400")


def test_the_client_refuses_one_key_on_two_layers(world):
    result = fetch_with(world, socat_servers(world, [world.ca.server()] * 2), [{}])
    assert (result.out, result.error["check"]) == (b"", "layers")
    assert "inner layer 1: its certificate has the same key" in result.err


@each_library
@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_gnutls_cli_as_the_inner_layer(world, library, version):
    server = server_with(world, [{"library": library, "client-ca": world.ca.pem}])
    alice, via = world.ca.client("alice"), socat_clients(world, server, 1)
    done = run(
        "gnutls-cli",
        "--x509cafile",
        world.ca.pem,
        "--x509certfile",
        alice.pem,
        "--x509keyfile",
        alice.key,
        "--verify-hostname",
        ORIGIN,
        "--alpn",
        "http/1.1",
        "--priority",
        f"NORMAL:-VERS-ALL:+VERS-TLS{version}",
        "-p",
        via.port,
        "127.0.0.1",
        input=REQUEST,
    )
    assert HELLO in done.stdout, done.stderr
    assert b"Application protocol: http/1.1" in done.stdout
    assert server.reports()[0]["layers"][0]["tls"] == version


@each_library
def test_renegotiation_is_refused(world, library):
    server = server_with(world, [{"library": library}])
    via = socat_clients(world, server, 1)
    done = run(
        "gnutls-cli",
        "--insecure",
        "--rehandshake",
        "--priority",
        "NORMAL:-VERS-TLS1.3",
        "-p",
        via.port,
        "127.0.0.1",
        input=REQUEST,
    )
    assert b"Handshake was completed" in done.stdout
    assert b"ReHandshake was completed" not in done.stdout
    assert HELLO not in done.stdout
    assert b"Received alert [100]" in done.stdout  # no_renegotiation


@each_library
@pytest.mark.parametrize("notifies", [True, False])
def test_a_body_that_ends_with_the_layer_needs_close_notify(world, library, notifies):
    inner, outer = layer_cert(world, 1), world.ca.server()
    context = server_context(inner)

    def serve(listener):
        with context.wrap_socket(listener.accept()[0], server_side=True) as connection:
            connection.recv(65536)
            connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n" + HELLO)
            if notifies:
                with contextlib.suppress(OSError):
                    connection.unwrap()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, args=[listener], daemon=True).start()
        via = socat_server(world, outer, f"127.0.0.1:{listener.getsockname()[1]}")
        result = fetch_with(world, via, [{"library": library}])
    assert (result.code, result.out) == (0 if notifies else 18, HELLO), result.err
    if not notifies:
        words = "inner layer 1: the connection closed without a TLS close_notify"
        assert_refused(result, "truncated", words, out=HELLO)


def only_openssl_accepts(world, cert):
    """The same with a critical Netscape type, which OpenSSL knows and GnuTLS does not."""
    netscape_type = x509.UnrecognizedExtension(
        x509.ObjectIdentifier("2.16.840.1.113730.1.1"), b"\x03\x02\x06\xc0"
    )
    extension = x509.Extension(netscape_type.oid, True, netscape_type)
    return keys_of(signed_again(world, cert, extensions=[extension]))


def test_gnutls_judges_the_servers_chain_itself(world):
    odd = only_openssl_accepts(world, layer_cert(world, 1))
    assert_served(fetch_with(world, server_with(world, [odd]), [{}]))
    server = server_with(world, [odd])
    assert_not_served(
        fetch_with(world, server, [GNUTLS]),
        server,
        "origin-certificate",
        "inner layer 1: GnuTLS refuses",
    )


def test_gnutls_judges_the_clients_chain_itself(world):
    odd, guarded = (
        only_openssl_accepts(world, world.ca.client("alice")),
        {"client-ca": world.ca.pem},
    )
    assert_served(fetch_with(world, server_with(world, [guarded]), [odd]))
    server = server_with(world, [{**guarded, **GNUTLS}])
    assert_not_served(
        fetch_with(world, server, [odd]), server, "client-certificate", "inner layer 1: "
    )
    assert "GnuTLS refuses" in first_error(server)["message"]


def test_gnutls_takes_an_address_as_the_origin(world):
    address = "127.0.0.1"
    server = world.server(names=[address], layers=[keys_of(world.ca.server(address, "inner.test"))])
    assert_served(fetch_with(world, server, [GNUTLS], origin=address))


def test_gnutls_takes_a_leaf_as_its_own_anchor_and_the_systems_anchors(world):
    server = server_with(world, [{}])
    assert_served(fetch_with(world, server, [{**GNUTLS, "ca": layer_cert(world, 1).pem}]))
    config = world.write_config({"layers": [GNUTLS]})
    environment = {**os.environ, "SSL_CERT_FILE": str(world.ca.pem)}
    assert_served(
        world.client(
            "--config", config, "--via", server, f"https://{ORIGIN}/hello.txt", env=environment
        )
    )


@each_library
def test_gnutls_is_loaded_only_for_a_layer_that_uses_it(world, library):
    server = server_with(world, [{"library": library}])
    mapped = Path(f"/proc/{server.process.pid}/maps").read_text()
    assert ("libgnutls" in mapped) == (library == "gnutls")


def reverse(peer):
    peer.sendall(read_all(peer)[::-1])


@each_library
@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_close_notify_ends_only_one_direction(world, library, version):
    layers = [{"library": library, "tls": {"min": version, "max": version}}]
    data = bytes(range(256)) * 1000
    with Target(reverse) as target:
        server = server_with(world, layers, root=None, backend=f"tcp://{target}")
        assert converse(socat_clients(world, server, 2), data) == data[::-1]

        chain = socat_server(
            world, world.ca.server(), socat_server(world, layer_cert(world, 1), target)
        )
        client = forward(world, chain, target, "--config", world.write_config({"layers": layers}))
        assert converse(client, data) == data[::-1]


def test_a_server_on_gnutls_logs_no_keys(world, monkeypatch):
    monkeypatch.setenv("SSLKEYLOGFILE", str(keys := world.folder / "keys"))
    server = server_with(world, [GNUTLS])
    monkeypatch.delenv("SSLKEYLOGFILE")
    assert_served(fetch_with(world, server, [GNUTLS]))
    assert not keys.exists()
