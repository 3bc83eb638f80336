"""The PROXY protocol, in from HAProxy and out to HAProxy and nginx."""

import re

import pytest
from application import running_application
from harness import HELLO, free_port, wait_until
from operator_tools import errors, get, haproxy, tcp, tls

TRUST = {"proxy-protocol": {"from": ["127.0.0.1"]}}
CLIENT = "127.0.0.7"


def header(host):
    return f"PROXY TCP{6 if ':' in host else 4} {host} {host} 1234 443\r\n".encode()


@pytest.mark.parametrize(
    "option", ["send-proxy", "send-proxy-v2", "send-proxy-v2 proxy-v2-options crc32c"]
)
def test_the_carried_address_is_the_one_that_counts(world, option):
    site = world.ca.server()
    with running_application() as application:
        waf = world.middlebox(
            world.server(root=None, backend=application.url),
            allow=["gateway", "request-header:x-client"],
            filters=[{"set-header": {"in": "request", "name": "x-client", "value": "$client_ip"}}],
            site_cert=site.pem,
            site_key=site.key,
            top=TRUST,
            **{"from": [CLIENT]},
        )
        front = haproxy(world, [f"{waf} {option} check inter 50ms"])
        assert world.curl(front, "/", "--interface", CLIENT).code == 0
        assert application.seen[0].values("x-client") == [CLIENT]
    assert world.curl(front).code != 0
    served, refused = waf.reports(2)  # and HAProxy's health checks are no errors
    assert served["peer"].startswith(f"{CLIENT}:")
    assert "not open to this address" in refused["error"]["message"]


def test_required_from_those_listed_and_never_read_from_others(world):
    server = world.server(top=TRUST)
    assert world.curl(server).code != 0
    errors(server, "the PROXY header is missing")
    assert world.curl(server, "/hello.txt", "--interface", CLIENT).out == HELLO
    with pytest.raises(OSError):
        tls(world, server, first=header("192.0.2.1"), source=CLIENT)
    assert server.reports(3)[2]["peer"].startswith(f"{CLIENT}:")


def test_a_slow_header_times_out(world):
    server = world.server(top={**TRUST, "timeouts": {"handshake": "200ms"}})
    with tcp(server) as connection:
        connection.sendall(b"PROXY TC")
        errors(server, "the PROXY header took too long")


def test_per_ip_counts_carried_addresses_and_ipv6_by_64(world):
    server = world.server(top={**TRUST, "limits": {"per-ip": 1}})
    with tls(world, server, first=header("2001:db8::1")):
        with tls(world, server, first=header("2001:db8:0:1::1")) as other:
            assert get(other) == (200, HELLO)
        with pytest.raises(OSError):
            tls(world, server, first=header("2001:db8::2"))
    assert errors(server, "per-ip")[0]["peer"] == "[2001:db8::2]:1234"


@pytest.mark.parametrize("mode", ["terminate", "passthrough"])
def test_a_route_announces_its_client_to_haproxy(world, mode):
    server = world.server(top=TRUST)
    relay = haproxy(world, [f"{server} send-proxy"], bind="accept-proxy")
    site = world.ca.server()
    keys = {"site_cert": site.pem, "site_key": site.key} if mode == "terminate" else {}
    waf = world.middlebox(relay, mode=mode, send_proxy_protocol=True, **keys)
    assert world.curl(waf, "/hello.txt", "--interface", CLIENT).out == HELLO
    assert world.fetch(waf).report["verdict"] == "audited"
    wait_until(lambda: len(waf.reports()) == 2, "both reports")
    assert {line["peer"] for line in server.reports(2)} == {line["peer"] for line in waf.reports()}


@pytest.mark.parametrize("scheme", ["http", "h2c", "tcp"])
def test_a_backend_connection_carries_one_client_only(world, scheme):
    port = free_port()
    world.nginx(
        f"""listen 127.0.0.1:{port} proxy_protocol {"http2" if scheme == "h2c" else ""};
        return 200 "$proxy_protocol_addr:$proxy_protocol_port $connection";"""
    )
    backend = f"{scheme}://127.0.0.1:{port}"
    server = world.server(root=None, backend=backend, send_proxy_protocol=True)
    alpn = None if scheme == "tcp" else "http/1.1"
    with tls(world, server, alpn) as first, tls(world, server, alpn, source=CLIENT) as second:
        for client in (first, second, first, second):
            answer = get(client)[1].decode()
            assert re.fullmatch(r"{}:{} \d+".format(*client.getsockname()), answer)
