"""How the middlebox picks a next hop, how the server picks a site, and what a failure says."""

import datetime
import socket
import threading
import time

import pytest
from certificates import signed_again
from configuration import config_error, route_error
from connections import answer_to, connect, connect_tls, read_all
from harness import HELLO, ORIGIN, free_port, program, run
from refusals import assert_logged, assert_refused
from tls_records import extension, in_records, records, stock_client_hello

UNRECOGNIZED_NAME, HANDSHAKE_FAILURE = 112, 40
HELLO_EXTENSION = 0xFF48


def alert(number):
    return bytes([21, 3, 3, 0, 2, 2, number])


def named_server(world, name, names):
    root = world.folder / name
    root.mkdir()
    (root / "who").write_text(name)
    return world.server(names=["*"], cert=world.ca.server(*names), root=root)


def test_the_most_exact_pattern_wins(world):
    names = ["a.test", "x.a.test", "y.x.a.test", "z.b.a.test", "b.a.test", "other.test"]
    patterns = {"exact": "B.a.test", "deep": "*.b.a.test", "below": "*.a.test", "any": "*"}
    routes = [
        world.route(named_server(world, name, names), names=[pattern])
        for name, pattern in patterns.items()
    ]
    cert = world.ca.middlebox(origins=["*"])
    waf = world.daemon("middlebox", {"cert": cert.pem, "key": cert.key, "routes": routes})
    found = [world.fetch(waf, "/who", origin=name.upper()).out.decode() for name in names]
    assert found == ["any", "below", "below", "deep", "exact", "any"]


def test_sites_by_sni(world):
    (other := world.folder / "other").mkdir()
    (other / "hello.txt").write_text("other")
    both = world.ca.server(ORIGIN, "other.test")
    sites = [world.site(cert=both), world.site(cert=both, names=["other.test"], root=other)]
    server = world.daemon("server", {"sites": sites})
    for fetch in (world.fetch, world.curl):
        assert (fetch(server).out, fetch(server, origin="other.test").out) == (HELLO, b"other")
    for version in ("--http1.1", "--http2"):
        crossed = world.curl(server, "/hello.txt", version, "-H", "Host: other.test")
        assert crossed.out.startswith(b"421")
        assert world.curl(server, "/hello.txt", version, "-H", "Host: ORIGIN.test").out == HELLO
    assert_logged(server, "route", "another site than its connection", count=2, status=421)
    assert world.curl(server, origin="third.test").code == 35
    assert_refused(world.fetch(server, origin="third.test"), "route", "no site for third.test")
    assert_logged(server, "route", "no site for third.test", count=2)


@pytest.mark.parametrize(("address", "host"), [("127.0.0.1", "127.0.0.1"), ("::1", "[::1]")])
def test_an_address_as_origin(world, address, host):
    server = world.server(names=[address])
    cert = world.ca.middlebox(origins=[address])
    result = world.fetch(world.middlebox(server, cert=cert, names=[address]), origin=host)
    assert (result.out, result.report["verdict"]) == (HELLO, "audited"), result.err
    assert world.curl(server, origin=host).out == HELLO


def test_passthrough_needs_no_certificate_and_is_not_on_the_path(world):
    route = world.route(world.server(), mode="passthrough")
    passing = world.daemon("middlebox", {"routes": [route]})
    result = world.fetch(passing)
    assert (result.out, result.report["verdict"]) == (HELLO, "audited")
    assert [party["name"] for party in result.report["path"]] == [ORIGIN]
    assert world.curl(passing).out == HELLO
    assert passing.reports(2)[0]["url"] == "https://origin.test"


def test_passthrough_replays_a_slow_hello_and_carries_a_half_close(world):
    grease_and_ech = extension(0x1A1A, b"") + extension(0xFE0D, bytes(1800))
    sent = in_records(stock_client_hello(extra=grease_and_ech), 700) + b"early bytes"
    reply = bytes(range(256)) * 20_000
    received = []

    def serve():
        with sink.accept()[0] as far:
            received.append(read_all(far))
            far.sendall(reply)

    with socket.create_server(("127.0.0.1", 0)) as sink:
        threading.Thread(target=serve, daemon=True).start()
        passing = world.middlebox(f"127.0.0.1:{sink.getsockname()[1]}", mode="passthrough")
        with connect(passing) as near:
            for at in range(0, len(sent), 601):
                near.sendall(sent[at : at + 601])
                time.sleep(0.02)
            near.shutdown(socket.SHUT_WR)
            assert read_all(near) == reply
    assert received == [sent]


def test_refuse_and_no_route(world):
    waf = world.middlebox(None, mode="refuse")
    for origin, words in ((ORIGIN, "refuses"), ("other.test", "no route for other.test")):
        result = world.fetch(waf, origin=origin)
        assert (result.code, result.error["check"]) == (35, "route")
        assert "waf.test" in result.err and words in result.err
        assert world.curl(waf, origin=origin).code == 35
        assert_logged(waf, "route", words, count=2)


def test_greetings_that_are_refused(world):
    server = world.server()
    for listener in (server, world.middlebox(server)):
        cases = [
            (in_records(stock_client_hello(None)), UNRECOGNIZED_NAME, "route", "without SNI"),
            (
                in_records(stock_client_hello(alpn=["hopseal/1"])),
                HANDSHAKE_FAILURE,
                "hello",
                "without a hello",
            ),
            (b"GET / HTTP/1.1\r\n\r\n", HANDSHAKE_FAILURE, "tls", "does not speak TLS"),
            (in_records(b"\x01\xff\xff\xff"), HANDSHAKE_FAILURE, "limit", "longer than"),
        ]
        for count, (data, number, check, words) in enumerate(cases, 1):
            assert answer_to(listener, data) == alert(number)
            assert words in listener.reports(count)[-1]["error"]["message"]
            assert_logged(listener, check, words)


def captured_hello(world):
    """The extension that the real client sends."""
    with socket.create_server(("127.0.0.1", 0)) as sink:
        sink.settimeout(30)
        via = f"127.0.0.1:{sink.getsockname()[1]}"
        client = threading.Thread(target=world.fetch, args=(via,))
        client.start()
        with sink.accept()[0] as connection:
            data = b""
            while not records(data):
                data += connection.recv(4096)
        client.join()
    at = 0
    while True:
        at = data.index(HELLO_EXTENSION.to_bytes(2, "big"), at) + 2
        found = data[at + 2 : at + 2 + int.from_bytes(data[at : at + 2], "big")]
        if ORIGIN.encode() in found[:20] and len(found) < 200:
            return found


def test_the_sni_has_to_be_the_hellos_origin(world):
    hello = extension(HELLO_EXTENSION, captured_hello(world))
    server = world.server(names=["*"], cert=world.ca.server())
    answer = answer_to(server, in_records(stock_client_hello("other.test", ["hopseal/1"], hello)))
    assert b"other.test" in answer
    assert server.reports()[0]["error"]["check"] == "hello"


def test_the_hello_may_not_change_after_a_hello_retry_request(world):
    server = world.server(tls={"groups": ["P-521"]})
    with connect(server) as connection:
        for _ in range(2):
            hello = extension(HELLO_EXTENSION, captured_hello(world))
            connection.sendall(in_records(stock_client_hello(ORIGIN, ["hopseal/1"], hello)))
            assert connection.recv(4096)
    error = server.reports()[0]["error"]
    assert error["check"] == "hello" and "HelloRetryRequest" in error["message"]


def test_a_tls_1_2_segment_needs_the_extended_master_secret(world):
    config = world.file("openssl.cnf")
    config.write_text(
        "openssl_conf = a\n[a]\nssl_conf = b\n[b]\nsystem_default = c\n"
        "[c]\nOptions = -ExtendedMasterSecret\n"
    )
    server = world.server()
    environment = {"OPENSSL_CONF": str(config)}
    result = world.fetch(server, "/hello.txt", "--tls-max", "1.2", env=environment)
    assert_refused(result, "segment-policy")
    assert "extended master secret" in server.reports()[0]["error"]["message"]


def test_a_segment_may_not_ask_for_a_certificate(world):
    port, cert = free_port(), world.ca.server()
    listen = ["-accept", f"127.0.0.1:{port}", "-cert", cert.pem, "-key", cert.key]
    asking = world.start(
        port, "openssl", "s_server", *listen, "-www", "-alpn", "hopseal/1", "-verify", "1"
    )
    result = world.fetch(asking, "/", "-m", "20")
    assert_refused(result, "tls", "may not ask for a certificate")


@pytest.mark.parametrize("mode", ["terminate", "passthrough"])
def test_a_route_to_itself_is_refused(world, mode):
    port = free_port()
    waf = world.middlebox(f"localhost:{port}", port=port, mode=mode)
    result = world.fetch(waf)
    assert_refused(result, "route", "this middlebox itself")
    assert len(waf.reports()) == 1
    waf = world.middlebox(f"127.0.0.1:{(port := free_port())}", port=port, mode=mode)
    assert_refused(world.fetch(waf), "route", "this middlebox itself")


@pytest.mark.parametrize(("mode", "words"), [("terminate", "16"), ("passthrough", "leads back")])
def test_a_loop_of_two_is_refused(world, mode, words):
    port = free_port()
    second = world.middlebox(f"127.0.0.1:{port}", "m2.test", mode=mode)
    result = world.fetch(world.middlebox(second, "m1.test", port=port, mode=mode))
    assert_refused(result, "limit" if mode == "terminate" else "route", words)


@pytest.mark.parametrize("mode", ["terminate", "passthrough"])
def test_a_dead_next_hop_is_named_and_may_come_back(world, mode):
    port = free_port()
    first = world.middlebox(world.middlebox(f"127.0.0.1:{port}", "m2.test", mode=mode), "m1.test")
    result = world.fetch(first)
    assert (result.code, result.report["verdict"]) == (7, "failed")
    assert_refused(result, "connect")
    for words in ("m2.test", "unauthenticated", f"127.0.0.1:{port}", "refused"):
        assert words in result.err
    world.server(port=port)
    assert world.fetch(first).out == HELLO


def test_a_next_hop_is_resolved_for_each_connection(world):
    if run("unshare", "-rm", "true").returncode:
        pytest.skip("needs a mount namespace for a hosts file of its own")
    hosts, switch = world.file("hosts"), world.file("nsswitch.conf")
    hosts.write_text("")
    switch.write_text("hosts: files\n")
    port, far, cert = free_port(), free_port(), world.ca.middlebox()
    top = {"listen": f"127.0.0.1:{port}", "workers": 1, "cert": cert.pem, "key": cert.key}
    config = world.write_config({**top, "routes": [world.route(f"next.test:{far}")]})
    script = 'mount -B "$1" /etc/hosts && mount -B "$2" /etc/nsswitch.conf && exec "$3" -c "$4"'
    words = ["sh", "-c", script, "sh", hosts, switch, program("middlebox"), config]
    waf = world.start(port, "unshare", "-rm", *words)
    assert world.fetch(waf).error["check"] == "resolve"
    for address in ("127.0.0.1", "127.0.0.2"):
        server = world.server(far, top={"listen": f"{address}:{far}"})
        hosts.write_text(f"{address} next.test\n")
        assert world.fetch(waf).out == HELLO
        server.stop()


def test_a_next_hop_that_dies_during_a_response_is_named(world):
    with (world.www / "huge").open("wb") as sparse:
        sparse.truncate(10**10)
    server = world.server()
    waf = world.middlebox(server)
    out = world.folder / "out"

    def kill_once_started():
        while not out.with_suffix(".part").exists():
            time.sleep(0.01)
        server.kill()

    threading.Thread(target=kill_once_started, daemon=True).start()
    result = world.fetch(waf, "/huge", "-o", out)
    assert result.code in (18, 56) and "waf.test" in result.err
    assert_refused(result, "truncated" if result.code == 18 else "connection")
    assert not out.exists()


def expired(world, cert):
    """The same certificate, but valid only in 2020."""
    return signed_again(world, cert, datetime.datetime(2020, 1, 1), datetime.datetime(2020, 2, 1))


def test_a_bad_origin_certificate_is_named_from_any_distance(world, stranger):
    for cert, words in (
        (world.ca.server("wrong.test"), "wrong.test"),
        (expired(world, world.ca.server()), "expired"),
        (stranger.server(), "Stranger CA"),
    ):
        server = world.server(cert=cert)
        for via in (server, world.middlebox(server)):
            result = world.fetch(via)
            assert_refused(result, "origin-certificate", words, server.address)
    # A middlebox that trusts more than the client does cannot make the client agree.
    assert_refused(
        world.fetch(world.middlebox(server, origin_ca=stranger.pem)), "origin-certificate"
    )


def test_a_bad_middlebox_certificate_is_named_from_any_distance(world, stranger):
    server = world.server()
    for cert, words in (
        (expired(world, world.ca.middlebox("bad.test")), "expired"),
        (world.ca.middlebox("bad.test", origins=["other.test"]), ORIGIN),
        (stranger.middlebox("bad.test"), "Stranger CA"),
    ):
        bad = world.middlebox(server, cert=cert)
        for via in (bad, world.middlebox(bad)):
            result = world.fetch(via)
            assert_refused(result, "middlebox-certificate", words, "bad.test")
    assert_refused(
        world.fetch(world.middlebox(bad, middlebox_ca=stranger.pem)), "middlebox-certificate"
    )


def test_origin_anchors_do_not_vouch_for_middleboxes(world):
    waf = world.middlebox(world.server())
    result = world.client("--cacert", world.ca.pem, "--via", waf, f"https://{ORIGIN}/")
    assert (result.code, result.error["check"]) == (120, "middlebox-certificate")


def test_a_middlebox_certificate_is_no_origins(world):
    nginx = world.nginx(cert=world.ca.middlebox(ORIGIN))
    result = world.fetch(nginx)
    assert_refused(result, "origin-certificate", "is a middlebox's")


def test_a_terminating_route_refuses_stock_peers(world):
    waf = world.middlebox(world.server())
    assert world.curl(waf).code == 35
    assert_logged(waf, "verdict", "no site-cert for a stock client")
    result = world.fetch(world.middlebox(world.nginx()))
    assert (result.code, result.error["check"]) == (120, "verdict")


def test_a_clean_end_has_a_close_notify(world):
    with connect_tls(world, world.server(), alpn=None, suppress_ragged_eofs=False) as tls:
        tls.sendall(b"GET /hello.txt HTTP/1.0\r\n\r\n")
        assert read_all(tls).endswith(HELLO)


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ({"mode": "tunnel"}, "tunnel"),
        ({"next": "origin.test"}, "no port"),
        ({"next": None}, "next"),
        ({"names": []}, "names"),
        ({"names": ["a.*.test"]}, "a.*.test"),
        ({"next_tls": {"ciphers": ["TLS_AES_128_GCM_SHA255"]}}, "TLS_AES_128_GCM_SHA255"),
        ({"next_tls": {"min": "1.3", "ciphers": ["ECDHE-RSA-AES128-GCM-SHA256"]}}, "no cipher"),
        ({"client_tls": {"min": "1.1"}}, "1.1"),
        ({"client_tls": {"groups": ["P-255"]}}, "P-255"),
        ({"mode": "passthrough", "filters": []}, "no effect"),
        ({"origin_ca": "missing.pem"}, "missing.pem"),
    ],
)
def test_bad_routes(world, route, words):
    assert words in route_error(world, **route)


def test_bad_sites(world):
    for sites, words in (
        ([world.site(), world.site(names=["ORIGIN.test"])], "already taken"),
        ([world.site(require=["waf.test"], middlebox_ca=None)], "needs middlebox-ca"),
        ([world.site(cert=world.ca.middlebox())], "middlebox's certificate"),
    ):
        assert words in config_error(world, "server", {"sites": sites})
