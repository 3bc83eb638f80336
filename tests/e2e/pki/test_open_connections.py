"""An open connection is held to what a new handshake would decide. Revoked peers of the daemons are
in service/test_renewals.py."""

import http.client
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
from any_origin import LocalProxy
from application import running_application
from certificates import as_client, bundle, signed_again
from connections import (
    as_stock,
    connect,
    handshake,
    http1_get,
    read_to_end,
    server_context,
)
from field_pki import certify, chained, leaf_of
from harness import HELLO, ORIGIN, URL, in_background, wait_until
from inspectors import asking, stock_client
from middleboxes import site_keys
from nesting import inside, keys_of, layer_cert, peeler
from operator_tools import edit, events, reload
from refusals import assert_logged
from renewals import crl, from_now, live, logging, put
from socket_daemon import Daemon
from socket_program import CHAIN, KEY, TRUSTED, dial, failure, serve
from tunnelling import Target, echo, forward, say

LIFE = 6  # seconds, in which a test has to connect


def short_lived(world, cert):
    return signed_again(world, cert, end=from_now(LIFE))


def has_expired(cert):
    return leaf_of(cert).not_valid_after < from_now(-1)


def says(process, words):
    wait_until(lambda: words in process.output.read_text(), words)


def stalling(app):
    """Has /stall begin a response that never ends."""

    def answer(handler, seen):
        if seen.path != "/stall":
            time.sleep(0.05)
            return handler.reply(200, seen.body)
        handler.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\nbegun")
        return handler.stall()

    app.answer = answer
    return {"root": None, "backend": app.url}


def begin_download(connection):
    connection.request("GET", "/stall")
    response = connection.getresponse()
    assert response.read(5) == b"begun"
    return response


def assert_cut(response):
    with pytest.raises((http.client.IncompleteRead, OSError)) as caught:
        response.read()
    assert caught.type is not TimeoutError


def replace_list(daemon, key, **keys):
    """Changes the first site or route, and reloads."""
    items = json.loads(daemon.config.read_text())[key]
    edit(daemon, **{key: [items[0] | keys, *items[1:]]})
    reload(daemon)


# ---- Expiry ----


def test_a_stock_clients_expiry_and_a_stale_list(world, app):
    path = put(world.file("live.crl"), crl(world.ca))
    guard = {"client_ca": world.ca.pem, **stalling(app)}
    other = world.site(names=["other.test"], crl=path, **guard)
    server = world.daemon("server", {"sites": [world.site(**guard), other]})
    bob = as_stock(world, world.ca.client("bob"))
    with logging(server, "reloaded"):
        put(path, crl(world.ca, ends=LIFE + 1))
    alice = as_stock(world, short_lived(world, world.ca.client("alice")))
    sub_ca = short_lived(world, certify(world, "CN=Sub CA", ca=True))
    carol = as_stock(world, chained(world, certify(world, "CN=carol", issuer=sub_ca), sub_ca))

    def download(context, name=ORIGIN, **options):
        connection = http.client.HTTPConnection(name)
        connection.sock = handshake(context, server, name, **options)
        return begin_download(connection), connection.sock

    with handshake(bob, server) as bystander, handshake(alice, server) as idle:
        assert http1_get(bystander) == http1_get(idle) == (200, b"")
        ticket = idle.session
        resumed, resumed_socket = download(alice, session=ticket)
        assert resumed_socket.session_reused
        downloads = [resumed, download(carol)[0], download(bob, "other.test")[0]]
        assert read_to_end(idle) == b""
        for each in downloads:
            assert_cut(each)
        assert http1_get(bystander) == (200, b"")
    for words in ('"Sub CA" in the chain of carol expired', "has been stale since"):
        assert_logged(server, "client-certificate", words)
    # The idle one was closed ahead, in good order.
    assert len(assert_logged(server, "client-certificate", "alice expired on")) == 1
    with handshake(alice, server, session=ticket) as again:
        assert not again.session_reused


def test_each_verifier_ends_a_tunnel_at_an_expiry(world):
    """All at once, since each has to wait. The client that is stopped cannot be the one to act."""
    waf_cert, inner = world.ca.middlebox(), world.ca.server(ORIGIN, "inner.test")
    certs = {"origin": world.ca.server(), "waf": waf_cert, "inner": inner, "endorsed": waf_cert}
    files = {name: live(world, cert) for name, cert in certs.items()}
    with Target(echo) as target, ExitStack() as stack:
        expiring = world.server(tunnels=[target], cert=files["origin"])
        relay = world.middlebox(expiring)
        lasting = world.server(tunnels=[target])
        waf = world.middlebox(lasting, cert=files["waf"])
        layered = world.server(tunnels=[target], layers=[keys_of(files["inner"])])
        endorser = world.server(
            tunnels=[target], middlebox_ca=None, endorse=[files["endorsed"].pem]
        )
        outer = world.middlebox(world.middlebox(endorser), "outer.test", middlebox_ca=None)
        layers = world.write_config({"layers": [{"ca": world.ca.pem}]})
        stopped = [forward(world, hop, target) for hop in (relay, waf, outer)]
        client = forward(world, layered, target, "--config", layers)
        for name, cert in certs.items():
            live(world, signed_again(world, cert, end=from_now(LIFE + 2)), files[name])
        for daemon in (expiring, waf, layered, endorser):
            wait_until(lambda daemon=daemon: events(daemon, "reloaded"), "the renewal")
        tunnels = [stack.enter_context(connect(each)) for each in (*stopped, client)]
        for each in tunnels:
            say(each)
        with ExitStack() as pause:
            for each in stopped:
                each.process.send_signal(signal.SIGSTOP)
                pause.callback(each.process.send_signal, signal.SIGCONT)
            assert_logged(relay, "origin-certificate", f"{ORIGIN} expired on")
            assert_logged(lasting, "middlebox-certificate", "waf.test expired on")
            assert_logged(outer, "middlebox-certificate", "that the server endorses has expired")
        for each in tunnels:
            assert read_to_end(each) == b""
    assert f"{ORIGIN} expired on" in client.tunnels()[0]["error"]["message"]


def test_an_ordinary_renewal_fails_no_request(world, app):
    lasting = world.ca.server()
    cert = live(world, lasting)
    server = world.server(cert=cert, **stalling(app))
    waf = world.middlebox(server, allow=["gateway"], **site_keys(world))
    proxies = [world.proxy(hop) for hop in (server, waf)]
    old = signed_again(world, lasting, end=from_now(LIFE + 2))
    with logging(server, "reloaded"):
        live(world, old, cert)
    connections = [http.client.HTTPConnection("127.0.0.1", each.port) for each in proxies]
    connections.append(stock_client(world, waf))

    def post(connection):
        connection.request("POST", "/", b"once")
        response = connection.getresponse()
        assert (response.status, response.read(), response.will_close) == (200, b"once", False)

    def keep_posting(connection):
        while not has_expired(old):
            post(connection)

    for each in connections:
        post(each)
    live(world, lasting, cert)
    with ThreadPoolExecutor() as pool:
        list(pool.map(keep_posting, connections))
    for party in (server, waf, *proxies):
        assert "expired" not in party.output.read_text()


# ---- A reload that names other files ----


@pytest.mark.parametrize("kind", ["server", "relay", "peeler"])
def test_a_reload_that_drops_a_ca_ends_only_its_clients(world, stranger, kind):
    both, certs = bundle(world, world.ca, stranger), [stranger.client("carol")]
    certs.append(world.ca.client("bob"))
    with Target(echo) as target, ExitStack() as stack:
        daemon = world.server(tunnels=[target], client_ca=both if kind == "server" else None)
        arguments = [as_client(cert) for cert in certs]
        if kind == "relay":
            daemon = world.middlebox(daemon, client_ca=both)
        elif kind == "peeler":
            routes = [inside(world, "edge.test", daemon, mode="passthrough")]
            daemon = peeler(world, "edge.test", routes, client_ca=both)
            layer = {"name": "edge.test", "ca": world.ca.pem}
            configs = [world.write_config({"layers": [layer | keys_of(cert)]}) for cert in certs]
            arguments = [["--config", each] for each in configs]
        carol, bob = (
            stack.enter_context(connect(forward(world, daemon, target, *each)))
            for each in arguments
        )
        say(carol)
        say(bob)
        replace_list(
            daemon, "sites" if kind == "server" else "routes", **{"client-ca": world.ca.pem}
        )
        assert read_to_end(carol) == b""
        assert_logged(daemon, "client-certificate", "carol is not trusted")
        say(bob)


@pytest.mark.parametrize("change", ["site", "layer", "route", "mode"])
def test_where_a_reload_verifies_no_clients_the_old_files_still_count(world, stranger, change):
    alice, path = world.ca.client("alice"), put(world.file("live.crl"), crl(world.ca))
    guard, arguments = {"client-ca": world.ca.pem, "crl": path}, as_client(alice)
    inner = keys_of(layer_cert(world, 1))
    if change == "layer":
        arguments = ["--config", world.write_config({"layers": [keys_of(alice)]})]
    with Target(echo) as target:
        site = {"site": guard, "layer": {"layers": [inner | guard]}}.get(change, {})
        daemon = server = world.server(tunnels=[target], **site)
        if not site:
            daemon = world.middlebox(server, **guard)
        with connect(forward(world, daemon, target, *arguments)) as peer:
            say(peer)
            if site:
                keys = {"layers": [inner]} if change == "layer" else {}
                edit(server, sites=[world.site(tunnels=[target], **keys)])
            else:
                bare = {"names": [ORIGIN], "next": server, "mode": "passthrough"}
                edit(daemon, routes=[bare if change == "mode" else world.route(server)])
            reload(daemon)
            say(peer)
            put(path, crl(world.ca, world.ca.server() if change == "mode" else alice))
            assert read_to_end(peer) == b""
    check = "origin-certificate" if change == "mode" else "client-certificate"
    assert_logged(daemon, check, "was revoked")


def test_a_vouched_middlebox_stays_until_a_list_stands_against_it(world, stranger):
    paths = [put(world.file("live.crl"), crl(ca)) for ca in (stranger, world.ca)]
    with Target(echo) as target:
        server = world.server(tunnels=[target], middlebox_ca=stranger.pem, crl=paths[0])
        with connect(forward(world, world.middlebox(server), target)) as peer:
            say(peer)
            replace_list(
                server, "sites", crl=paths, **{"middlebox-ca": [stranger.pem, world.ca.pem]}
            )
            say(peer)
            put(paths[1], crl(world.ca, world.ca.middlebox()))
            assert read_to_end(peer) == b""
    assert_logged(server, "middlebox-certificate", "waf.test was revoked")


# ---- Pools ----


def test_a_gateway_closes_what_leads_to_a_revoked_server_and_keeps_its_client(world, app):
    cert, path = live(world, world.ca.server()), put(world.file("live.crl"), crl(world.ca))
    server = world.server(cert=cert, **stalling(app))
    waf = world.middlebox(server, **site_keys(world))
    download, idle = begin_download(stock_client(world, waf)), stock_client(world, waf).sock
    assert http1_get(idle) == (200, b"")
    replace_list(waf, "routes", crl=path)
    assert http1_get(idle) == (200, b"")
    put(path, crl(world.ca, world.ca.server()))
    assert_cut(download)
    assert_logged(waf, "origin-certificate", f"{ORIGIN} was revoked", url=f"{URL}/stall")
    wait_until(lambda: len(events(waf, "connection-closed")) == 2, "both to be closed")
    assert http1_get(idle)[0] == 502
    with logging(server, "reloaded"):
        live(world, world.ca.server(ORIGIN, "renewed.test"), cert)
    assert http1_get(idle) == (200, b"")
    idle.close()


def test_a_gateways_own_site_cert_needs_no_anchor_of_its_route(world, stranger):
    server = world.server(cert=stranger.server())
    waf = world.middlebox(server, origin_ca=stranger.pem, **site_keys(world))
    assert world.curl(waf, "/hello.txt").out == HELLO


def test_a_revoked_ask_service_is_asked_no_more(world):
    cert, path = world.ca.server("127.0.0.1"), put(world.file("live.crl"), crl(world.ca))
    with running_application() as scanner:
        scanner.socket = server_context(cert).wrap_socket(scanner.socket, server_side=True)
        scanner.url = scanner.url.replace("http:", "https:")
        filters = [asking(scanner, ca=world.ca.pem, crl=path)]
        waf = world.middlebox(world.server(), allow=["respond"], filters=filters)
        assert world.fetch(waf).out == HELLO
        with logging(waf, "connection-closed", "the certificate of 127.0.0.1 was revoked"):
            put(path, crl(world.ca, cert))
        assert world.fetch(waf).report["status"] == 502
        assert len(scanner.seen) == 1


# ---- The client ----


def test_the_proxy_for_any_origin_holds_downloads_to_the_latest_policy(world, app):
    sites = [world.site(names=[name], **stalling(app)) for name in (ORIGIN, "other.test")]
    server = world.daemon("server", {"sites": sites})
    path = put(world.file("live.crl"), crl(world.ca))
    policy = world.write_config({"version": 1, "crlfile": path})
    proxy = LocalProxy(world, "--via", server, "--policy", policy)

    def connection_to(name):
        connection = http.client.HTTPSConnection("127.0.0.1", proxy.port, context=proxy.context())
        connection.set_tunnel(name, 443)
        return connection

    revoked, other = (begin_download(connection_to(name)) for name in (ORIGIN, "other.test"))
    put(path, crl(world.ca, world.ca.server()))
    assert_cut(revoked)
    says(
        proxy.listener, f"closed a connection to {ORIGIN}: the certificate of {ORIGIN} was revoked"
    )
    assert "other.test" not in proxy.listener.output.read_text()
    other.close()


def test_the_proxy_ends_a_download_from_a_revoked_server_behind_a_gateway(world):
    cert, path = world.ca.server(), put(world.file("live.crl"), crl(world.ca))
    with running_application() as stock:
        stock.socket = server_context(cert).wrap_socket(stock.socket, server_side=True)
        stalling(stock)
        gateway = world.middlebox(stock.url.removeprefix("http://"), allow=["gateway"])
        proxy = world.proxy(gateway, "--allow-partial", "--crlfile", path)
        download = begin_download(http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=30))
        put(path, crl(world.ca, cert))
        assert_cut(download)
        says(proxy, f"the certificate of {ORIGIN} was revoked")


def test_a_layer_is_held_to_its_own_anchors(world, stranger):
    cas = put(world.file("layer-ca.pem"), stranger.pem)
    with Target(echo) as target:
        server = world.server(tunnels=[target], layers=[keys_of(stranger.server())])
        layers = world.write_config({"layers": [{"ca": cas}]})
        client = forward(world, server, target, "--config", layers)
        with connect(client) as peer:
            say(peer)
            put(cas, world.ca.pem)
            assert read_to_end(peer) == b""
    says(client, 'its issuer "Stranger CA" is unknown')


def test_an_accepted_socket_ends_when_its_client_expires(world):
    def program(chain, key, anchors, ready):
        listener, port = serve(CHAIN, chain, KEY, key, TRUSTED, anchors)
        with open(ready, "w") as file:
            file.write(f"{port}\n")
        sock = listener.accept()[0]
        sock.settimeout(30)
        return sock.recv(1).decode(), failure(sock.recv, 1)

    cert, ready = world.ca.server(), world.file("ready")
    texts = [path.read_text() for path in (cert.pem, cert.key, world.ca.pem)]
    with Daemon(world) as daemon:
        outcome = in_background(daemon.run, program, *texts, ready)
        port = int(wait_until(lambda: ready.exists() and ready.read_text(), "the listener"))
        alice = as_stock(world, short_lived(world, world.ca.client("alice")))
        with handshake(alice, SimpleNamespace(port=port)) as peer:
            peer.sendall(b"x")
            assert list(outcome.result()) == ["x", "ECONNRESET"]
        daemon.logs("alice expired on")


def test_the_socket_daemon_ends_a_socket_whose_server_is_revoked(world):
    def program(port, ready):
        sock = dial(port)
        open(ready, "w").close()
        return failure(sock.recv, 1)

    server, path = world.server(), put(world.file("live.crl"), crl(world.ca))
    ready = world.file("ready")
    with Daemon(world, "--crlfile", path) as daemon:
        outcome = in_background(daemon.run, program, server.port, ready)
        wait_until(ready.exists, "the connection")
        put(path, crl(world.ca, world.ca.server()))
        assert outcome.result() == "ECONNRESET"
        daemon.logs(f"{ORIGIN} was revoked")
