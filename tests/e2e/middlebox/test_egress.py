"""The middlebox as an egress proxy. Every name here is localhost, and every target our own."""

import collections

import pytest
from configuration import route_error
from connections import answer_to
from harness import HELLO, ORIGIN, free_port, run
from refusals import assert_logged, assert_refused
from tls_records import in_records, stock_client_hello

LOCAL = ["127.0.0.0/8", "::1"]


def egress(world, server, ports=None, **route):
    route = {"names": ["*"], "mode": "passthrough", **route}
    cert = world.ca.middlebox(origins=["*"])
    top = {"connect": {"ports": ports or [server.port]}}
    return world.middlebox(route.pop("next", "$sni"), cert=cert, top=top, **route)


def curl_through(world, proxy, server, host="localhost"):
    url = f"https://{host}:{server.port}/hello.txt"
    return run("curl", "-sS", "--cacert", world.ca.pem, "-x", proxy, url, text=True)


@pytest.fixture
def server(world):
    return world.server(names=["localhost", "127.0.0.1"])


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_connect_goes_where_the_sni_says(world, server, host):
    proxy = egress(world, server, next_allow=LOCAL)
    assert curl_through(world, proxy, server, host).stdout == HELLO.decode()


@pytest.mark.parametrize("mode", ["passthrough", "terminate"])
@pytest.mark.parametrize("host", ["localhost", "127.0.0.1", "127.1", "2130706433"])
def test_sni_is_no_door_to_loopback(world, server, mode, host):
    proxy = egress(world, server, next=f"$sni:{server.port}", mode=mode)
    result = world.fetch(proxy, origin=host)
    assert (result.out, result.error["check"]) == (b"", "route")
    assert "next-allow" in result.err
    assert not [line for line in server.log() if "verdict" in line]


def test_an_audited_fetch_by_sni(world, server):
    proxy = egress(world, server, next=f"$sni:{server.port}", mode="terminate", next_allow=LOCAL)
    result = world.fetch(proxy, "/hello.txt", "--require", "waf.test", origin="localhost")
    assert (result.code, result.out) == (0, HELLO)


def test_connect_is_refused_with_403(world, server):
    for proxy, words in (
        (
            egress(world, server, ports=[443], next_allow=LOCAL),
            f"CONNECT to port {server.port} is not allowed",
        ),
        (egress(world, server, next_allow=LOCAL, names=[ORIGIN]), "no route for localhost"),
        (
            egress(world, server, next_allow=LOCAL, **{"from": ["127.0.0.2"]}),
            "not open to this address",
        ),
    ):
        assert "403" in curl_through(world, proxy, server).stderr
        assert_logged(proxy, "route", words)


def test_from(world):
    waf = world.middlebox(world.server(), mode="passthrough", **{"from": ["127.0.0.2/31"]})
    assert_refused(world.fetch(waf), "route", "not open to this address")
    assert world.curl(waf, "/hello.txt", "--interface", "127.0.0.3").out == HELLO


def test_the_sni_has_to_be_the_connects_host(world, server):
    proxy = egress(world, server, next=server.address)
    head = f"CONNECT allowed.test:{server.port} HTTP/1.1\r\n\r\n".encode()
    for name in ("localhost", None):
        answer = answer_to(proxy, head + in_records(stock_client_hello(name)))
        assert answer.startswith(b"HTTP/1.1 200") and answer.endswith(
            bytes([21, 3, 3, 0, 2, 2, 112])
        )
    assert_logged(proxy, "route", "allowed.test", count=2)


@pytest.mark.parametrize(
    ("head", "status", "check", "words"),
    [
        (b"GET http://localhost/ HTTP/1.1\r\n\r\n", b"405", "protocol", "takes only CONNECT"),
        (b"CONNECT localhost HTTP/1.1\r\n\r\n", b"400", "protocol", "has no port"),
        (b"CONNECT localhost:443 HTTP/1.1\n\n", b"400", "protocol", "neither TLS nor HTTP/1"),
        (b"CONNECT localhost:443 HTTP/1.1\r\nx: " + b"x" * 20000, b"431", "limit", "longer than"),
    ],
)
def test_bad_connects(world, server, head, status, check, words):
    proxy = egress(world, server)
    assert answer_to(proxy, head).split()[1] == status
    assert_logged(proxy, check, words)


@pytest.mark.parametrize("mode", ["terminate", "passthrough"])
def test_a_list_of_next_hops_takes_turns_and_skips_the_dead(world, mode):
    servers = []
    for name in "ab":
        (root := world.folder / name).mkdir()
        (root / "who").write_text(name)
        servers.append(world.server(root=root))
    hops = [f"127.0.0.1:{free_port()}", *(server.address for server in servers)]
    waf = world.middlebox(None, mode=mode, next=hops)

    def answers(count):
        return collections.Counter(world.fetch(waf, "/who").out for _ in range(count))

    seen = answers(8)
    assert seen[b"a"] + seen[b"b"] == 8 and min(seen.values()) >= 3
    servers[0].stop()
    assert answers(3) == {b"b": 3}
    servers[1].stop()
    assert_refused(world.fetch(waf), "connect", "all 3 are dead")


@pytest.mark.parametrize(
    ("route", "words"),
    [
        ({"next": "$sni:https"}, "$sni:PORT"),
        ({"next_allow": ["127.0.0.0/8"]}, "next-allow is for"),
        ({"from": ["127.0.0.0/33"]}, "127.0.0.0/33"),
        ({"from": []}, "from is empty"),
        ({"inside": "dmz.test"}, "no route with the mode peel"),
        ({"client_names": ["alice"]}, "client-ca"),
        ({"site_cert": "x.pem"}, "site-key"),
    ],
)
def test_bad_routes(world, route, words):
    assert words in route_error(world, **route)
