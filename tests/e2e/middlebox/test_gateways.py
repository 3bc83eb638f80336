"""Middleboxes beside stock peers, and client certificates through them."""

import pytest
from certificates import as_client
from harness import HELLO, ORIGIN, free_port, run
from middleboxes import site_keys
from origins import Origin, field
from refusals import assert_logged, assert_refused

VIA = {"set-header": {"in": "response", "name": "via", "value": "waf for $client_name"}}
REDACT = {"replace-body": {"in": "response", "find": "origin", "with": "[place]"}}
REDACTED = HELLO.replace(b"origin", b"[place]")
FILTERING = ["gateway", "response-header:via", "response-body"]


def roles(report):
    return [(party["name"], party["role"], party["trust"]) for party in report["path"]]


@pytest.mark.parametrize("front", ["--http1.1", "--http2"])
@pytest.mark.parametrize("back", ["nginx-h1", "nginx-h2", "hopseal"])
def test_a_stock_client_is_filtered(world, front, back):
    origin = world.server() if back == "hopseal" else world.nginx(http2=back == "nginx-h2")
    waf = world.middlebox(origin, allow=FILTERING, filters=[VIA, REDACT], **site_keys(world))
    result = world.curl(waf, "/hello.txt", front, "-i", f"https://{ORIGIN}/hello.txt")
    assert result.code == 0, result.err
    assert result.out.count(REDACTED) == result.out.count(b"via: waf for") == 2
    assert waf.reports(2)[0]["verdict"] == ("partial" if back == "hopseal" else "plain")


def test_the_server_hears_of_a_stock_client(world):
    server = world.server(require=["edge.test", "waf.test"])
    keys = site_keys(world) | {"client_ca": world.ca.pem}
    edge = world.middlebox(world.middlebox(server), "edge.test", ["gateway"], **keys)
    alice = as_client(world.ca.client("alice"))
    assert world.curl(edge, "/hello.txt", *alice, "--tls-max", "1.2").out == HELLO
    report = server.reports()[0]
    assert report["verdict"] == "partial"
    assert roles(report)[:3] == [
        ("alice", "client", "hearsay"),
        ("edge.test", "gateway", "anchor"),
        ("waf.test", "middlebox", "anchor"),
    ]
    assert (report["segments"][0]["tls"], report["segments"][0]["trust"]) == ("1.2", "hearsay")


def test_the_servers_tls_policy_holds_for_the_stock_segment(world):
    server = world.server(tls={"min": "1.3"})
    edge = world.middlebox(server, allow=["gateway"], **site_keys(world))
    assert world.curl(edge, "/hello.txt", "--tls-max", "1.2").out.startswith(b"502")
    assert_logged(server, "segment-policy")
    assert world.curl(edge).out == HELLO


def test_a_gateway_has_to_be_anchored_and_never_satisfies_client_ca(world):
    keys = site_keys(world) | {"client_ca": world.ca.pem}
    alice = as_client(world.ca.client("alice"))
    for site, check in (
        ({"middlebox_ca": None}, "middlebox-certificate"),
        ({"client_ca": world.ca.pem}, "client-certificate"),
    ):
        server = world.server(**site)
        edge = world.middlebox(server, allow=["gateway"], **keys)
        assert world.curl(edge, "/hello.txt", *alice).out.startswith(b"502")
        assert server.reports()[0]["verdict"] == "refused"
        assert_logged(server, check)


def test_without_the_permission_a_middlebox_is_an_ordinary_proxy(world):
    server = world.server()
    assert world.curl(world.middlebox(server, **site_keys(world))).out == HELLO
    assert server.reports()[0]["verdict"] == "plain"


def test_stock_clients_may_pass_through_unfiltered(world):
    waf = world.middlebox(
        world.server(), allow=FILTERING, filters=[REDACT], stock_clients="passthrough"
    )
    assert (world.curl(waf).out, world.fetch(waf).out) == (HELLO, REDACTED)


def test_a_reused_connection_is_not_served_for_another_name(world):
    keys = site_keys(world, ORIGIN, "other.test")
    waf = world.middlebox(world.nginx(), names=[ORIGIN, "other.test"], **keys)
    for version in ("--http1.1", "--http2"):
        assert world.curl(waf, "/", version, "-H", "Host: other.test").out.startswith(b"421")
        assert world.curl(waf, "/hello.txt", version, "-H", "Host: ORIGIN.test").out == HELLO
    assert_logged(waf, "route", "another name than its connection", count=2, status=421)


def test_a_stock_client_without_sni(world):
    nginx = world.nginx(cert=world.ca.server("127.0.0.1"))
    waf = world.middlebox(nginx, names=["*"], **site_keys(world, "127.0.0.1"))
    assert world.curl(waf, origin="127.0.0.1").out == HELLO


def test_a_dead_or_untrusted_origin_is_a_502(world, stranger):
    for origin, check in (
        (f"127.0.0.1:{free_port()}", "connect"),
        (world.nginx(cert=stranger.server()), "origin-certificate"),
    ):
        waf = world.middlebox(origin, **site_keys(world))
        assert world.curl(waf).out.startswith(b"502")
        assert waf.reports()[0]["error"]["check"] == check


@pytest.mark.parametrize("http2", [False, True])
def test_our_client_through_a_gateway(world, http2):
    gateway = world.middlebox(world.nginx(http2=http2), "edge.test", FILTERING, filters=[REDACT])
    first = world.middlebox(gateway)
    refused = world.fetch(first)
    assert (refused.code, refused.out, refused.error["check"]) == (120, b"", "verdict")
    assert "add --allow-partial" in refused.err
    assert "--allow-partial" not in world.fetch(world.nginx(), "/", "--require-audit").err

    result = world.fetch(first, "/hello.txt", "--allow-partial", f"https://{ORIGIN}/hello.txt")
    assert (result.code, result.out, result.report["verdict"]) == (0, REDACTED * 2, "partial")
    assert roles(result.report) == [
        ("waf.test", "middlebox", "anchor"),
        ("edge.test", "gateway", "anchor"),
        (ORIGIN, "server", "hearsay"),
    ]


def test_hearsay_never_satisfies_read_only(world):
    with Origin(world.ca.server()) as origin:
        gateway = world.middlebox(origin, allow=["gateway"])
        result = world.fetch(gateway, "/", "--allow-partial", "--read-only")
    assert (result.code, result.error["check"], result.out) == (120, "verdict", b"")
    assert not origin.heads


@pytest.mark.parametrize("believed", [False, True])
def test_a_gateway_passes_on_no_claim_of_our_client(world, believed):
    names = ["X-Forwarded-For", "X-Real-IP", "x_forwarded_for", "Hopseal-Client"]
    forged = [word for name in names for word in ("-H", f"{name}: forged")]
    address = {"add-header": {"in": "request", "name": "x-forwarded-for", "value": "$client_ip"}}
    with Origin(world.ca.server()) as origin:
        anchors = world.ca.pem if believed else None
        gateway = world.middlebox(origin, "edge.test", ["gateway"], middlebox_ca=anchors)
        waf = world.middlebox(gateway, allow=["request-header:x-forwarded-for"], filters=[address])
        assert world.fetch(waf, "/", "--allow-partial", *forged).out == b"ok"
    assert b"forged" not in origin.heads[0]
    assert field(origin.heads[0], b"x-forwarded-for") == (b"127.0.0.1" if believed else None)


def test_the_client_judges_hearsay_itself(world, stranger):
    nginx = world.nginx(cert=stranger.server())
    trusting = world.middlebox(nginx, allow=["gateway"], origin_ca=stranger.pem)
    assert_refused(world.fetch(trusting, "/hello.txt", "--allow-partial"), "origin-certificate")
    old = world.middlebox(world.nginx(), allow=["gateway"], next_tls={"max": "1.2"})
    assert_refused(world.fetch(old, "/hello.txt", "--allow-partial", "--tlsv1.3"), "segment-policy")


CLOSING = "keepalive_timeout 0;"


@pytest.mark.parametrize("version", ["1.3", "1.2"])
@pytest.mark.parametrize("more", ["", "ssl_session_tickets off;", "ssl_prefer_server_ciphers on;"])
def test_a_gateway_reconnects_to_a_server_that_closes(world, version, more):
    nginx = world.nginx(CLOSING + more, http2=False)
    tls = {"max": version}
    gateway = world.middlebox(nginx, allow=["gateway"], client_tls=tls, next_tls=tls)
    again = [f"https://{ORIGIN}/hello.txt"] * 2
    assert world.fetch(gateway, "/hello.txt", "--allow-partial", *again).out == HELLO * 3


def test_a_gateway_does_not_resume_into_another_suite(world):
    """Between a channel's two requests, a stock client leaves a ticket for the default suite."""
    first, second = (world.nginx(CLOSING, http2=False).address for _ in range(2))
    tls = {"max": "1.2"}
    keys = {"next": [first, second, second], "client_tls": tls, "next_tls": tls}
    gateway = world.middlebox(None, allow=["gateway"], **keys, **site_keys(world))
    url = f"http://{world.proxy(gateway, '--allow-partial')}/hello.txt"
    assert run("curl", "-s", url).stdout == HELLO
    assert world.curl(gateway).out == HELLO
    assert run("curl", "-s", url).stdout == HELLO


@pytest.mark.parametrize("differs", ["key", "suite", "group"])
def test_a_gateways_later_connections_have_to_match_what_it_attested(world, differs):
    other = {
        "suite": "ssl_conf_command Ciphersuites TLS_CHACHA20_POLY1305_SHA256;",
        "group": "ssl_ecdh_curve secp384r1;",
    }
    key = world.ca.server(key_type="p384") if differs == "key" else None
    first = world.nginx(CLOSING, http2=False)
    second = world.nginx(CLOSING + other.get(differs, ""), http2=False, cert=key)
    gateway = world.middlebox(None, allow=["gateway"], next=[first.address, second.address])
    result = world.fetch(gateway, "/hello.txt", "--allow-partial", f"https://{ORIGIN}/hello.txt")
    assert [report["status"] for report in result.reports] == [200, 502]
    assert gateway.reports(2)[1]["error"]["check"] == "segment-report"


def test_a_gateway_opens_no_channel_for_an_origin_outside_its_certificate(world):
    server = world.server()
    cert = world.ca.middlebox(allow=["gateway"], origins=["other.test"])
    edge = world.middlebox(server, cert=cert, names=["*"], **site_keys(world))
    assert world.curl(edge).out == HELLO
    assert server.reports()[0]["verdict"] == "plain"


def test_gateways_at_both_ends(world):
    inner = world.middlebox(world.nginx(), "inner.test", ["gateway"])
    edge = world.middlebox(inner, "edge.test", ["gateway"], **site_keys(world))
    assert world.curl(edge).out == HELLO
    assert inner.reports()[0]["verdict"] == "partial"


def test_a_client_certificate_reaches_the_server_through_middleboxes(world):
    server = world.server(client_ca=world.ca.pem, client_names=["alice"])
    waf = world.middlebox(server, allow=FILTERING, filters=[VIA], client_ca=world.ca.pem)
    first = world.middlebox(waf, "m1.test")
    result = world.fetch(first, "/hello.txt", "-i", *as_client(world.ca.client("alice", "ed25519")))
    assert result.out.endswith(HELLO) and b"via: waf for alice" in result.out
    assert roles(server.reports()[0])[0] == ("alice", "client", "anchor")


@pytest.mark.parametrize("where", ["site", "route"])
@pytest.mark.parametrize("auth", ["require", "optional"])
def test_which_clients_get_in(world, where, auth, stranger):
    keys = {"client_ca": world.ca.pem, "client_auth": auth, "client_names": ["Alice"]}
    if where == "site":
        door = world.server(**keys)
    else:
        door = world.middlebox(world.server(), **keys, **site_keys(world))
    for cert, admitted in (
        (world.ca.client("alice"), True),
        (None, auth == "optional"),
        (world.ca.client("mallory"), False),
        (stranger.client("alice"), False),
        (world.ca.server("alice"), False),
    ):
        options = as_client(cert) if cert else []
        ours = world.fetch(door, "/hello.txt", *options)
        assert (ours.code, ours.out) == ((0, HELLO) if admitted else (120, b"")), ours.err
        assert admitted or ours.error["check"] == "client-certificate"
        assert world.curl(door, "/hello.txt", *options).out == (HELLO if admitted else b"")
    impostor = as_client(world.ca.middlebox("alice"))
    assert world.curl(door, "/hello.txt", *impostor).out == b""
    # Three certificates from each client and the impostor's, and perhaps each client without one.
    assert_logged(door, "client-certificate", count=7 if auth == "optional" else 9)


def test_our_client_shows_its_certificate_to_a_stock_server(world):
    nginx = world.nginx(f"ssl_client_certificate {world.ca.pem}; ssl_verify_client on;")
    assert world.fetch(nginx, "/hello.txt", *as_client(world.ca.client("alice"))).out == HELLO
    assert world.fetch(nginx).report["status"] == 400


def test_many_requests_at_once_through_a_gateway(world):
    waf = world.middlebox(world.nginx(http2=False), names=["*"], **site_keys(world))
    urls = [f"https://{waf}/hello.txt?{number}" for number in range(60)]
    done = run("nghttp", "-y", "-H", f":authority: {ORIGIN}", *urls)
    assert done.stdout == HELLO * 60, done.stderr
