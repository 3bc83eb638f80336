"""What the icap filter sends to a scripted service, its refusals, and its configuration."""

import base64
import gzip
import random
import time

import pytest
from configuration import route_error
from harness import ORIGIN, wait_until
from icap_peer import (
    CLEAN,
    CONTINUE,
    FORBIDDEN,
    FOUND,
    adapted,
    ask,
    guard,
    icap,
    inspection,
    upload,
)
from origins import field, gateway
from refusals import assert_logged

DIRECTIONS = ["request", "response"]


# ---- OPTIONS ----


def test_options_are_asked_once_and_the_connection_is_kept(world, app, peer):
    waf = guard(world, app, icap("request", peer))
    assert [world.fetch(waf, "/").report["status"] for _ in range(3)] == [200] * 3
    assert peer.methods() == ["OPTIONS", "REQMOD", "REQMOD", "REQMOD"]
    assert len(peer.sockets) == 1
    assert peer.history[0].head.startswith(f"OPTIONS {peer.url} ICAP/1.0\r\n".encode())
    assert {call.field("host") for call in peer.history} == {str(peer)}


def test_options_are_asked_again_after_their_ttl(world, app, peer):
    peer.options["Options-TTL"] = 1
    proxy = world.proxy(guard(world, app, icap("request", peer)))
    assert ask(proxy, "/", b"body") == (200, b"body")
    peer.options |= {"Options-TTL": 3600, "Preview": 2}

    def is_previewed():
        time.sleep(0.2)
        return ask(proxy, "/", b"body") == (200, b"body") and peer.calls[-1].preview == b"bo"

    wait_until(is_previewed, "the new options")
    assert is_previewed()
    assert (peer.methods().count("OPTIONS"), peer.calls[0].preview) == (2, None)


def test_the_service_has_to_offer_the_method(world, app, peer):
    peer.options["Methods"] = "RESPMOD"
    waf = guard(world, app, icap("request", peer))
    assert (world.fetch(waf, "/").report["status"], app.seen, peer.calls) == (502, [], [])
    assert_logged(waf, "filter", "does not offer REQMOD")


# ---- What the service is sent ----


def test_the_heads_and_the_body(world, app, peer):
    app.answer = lambda handler, seen: handler.reply(201, b"made", [("x-origin", "1")])
    waf = guard(world, app, icap("request", peer), icap("response", peer))
    assert upload(world, waf, "/a%20b?c", b"sent", "-H", "x-client: 1").out == b"made"
    request, response = peer.calls
    assert (request.method, request.body, request.response) == ("REQMOD", b"sent", b"")
    assert (response.method, response.body) == ("RESPMOD", b"made")
    assert response.response.startswith(b"HTTP/1.1 201 Created\r\n")
    assert field(response.response, b"x-origin") == b"1"
    for call in peer.calls:
        assert call.request.startswith(f"PUT https://{ORIGIN}/a%20b?c HTTP/1.1\r\n".encode())
        assert field(call.request, b"host") == ORIGIN.encode()
        assert field(call.request, b"x-client") == b"1"
        assert field(call.message, b"content-length") == b"4"
        assert (call.field("allow"), call.field("preview")) == ("204", None)


def test_the_clients_address_and_name(world, app, peer):
    keys = {"client_ca": world.ca.pem, "client_auth": "optional"}
    server = world.server(root=None, backend=app.url, **keys)
    filters = [icap(direction, peer) for direction in DIRECTIONS]
    waf = world.middlebox(server, allow=["respond"], filters=filters, **keys)
    alice = world.ca.client("alice")
    forged = ["-H", "x-client-ip: 192.0.2.1", "-H", "x-client-username: root"]
    assert world.fetch(waf, "/", "--cert", alice.pem, "--key", alice.key, *forged).code == 0
    assert world.fetch(waf, "/", *forged).code == 0
    names = ["x-client-ip", "x-client-username", "x-authenticated-user"]
    known = ["127.0.0.1", "alice", base64.b64encode(b"Local://alice").decode()]
    unknown = ["127.0.0.1", None, None]
    told = [[call.field(name) for name in names] for call in peer.calls]
    assert told == [known, known, unknown, unknown]


def test_a_coded_request_is_shown_decoded_and_as_it_is(world, app, peer):
    coded = gzip.compress(b"plain text")
    waf = guard(world, app, icap("request", peer))
    assert upload(world, waf, "/", coded, "-H", "content-encoding: gzip").out == coded
    shown = [(field(call.request, b"content-encoding"), call.body) for call in peer.calls]
    assert shown == [(None, b"plain text"), (b"gzip", coded)]


# ---- Previews ----


@pytest.mark.parametrize(("asked", "given"), [(0, 0), (100, 100), (1_000_000, 65536)])
def test_a_preview_and_then_the_rest(world, app, peer, asked, given):
    peer.options["Preview"] = asked
    proxy = world.proxy(guard(world, app, icap("request", peer)))
    for size in sorted({1, given or 1, given + 1, 400_000}):
        body = random.randbytes(size)
        assert ask(proxy, "/", body) == (200, body)
        call = peer.calls[-1]
        assert (call.field("preview"), call.preview) == (str(min(given, size)), body[:given])
        assert (call.ieof, call.body) == (size <= given, body)
    assert ask(proxy, "/", b"") == (200, b"")
    assert (peer.calls[-1].field("preview"), peer.calls[-1].body) == (None, None)
    assert len(peer.sockets) == 1


def test_a_204_in_the_preview(world, app, peer):
    peer.options["Preview"] = 10
    peer.answer = lambda call: call.send(CLEAN)
    waf, body = guard(world, app, icap("response", peer)), random.randbytes(300_000)
    assert upload(world, waf, "/long", body).out == body
    assert upload(world, waf, "/short", body[:10]).out == body[:10]
    assert inspection(waf, "/long") == ("clean", True, "it decided on the first 10 bytes")
    assert inspection(waf, "/short") == ("clean", True, None)
    assert [(call.connection, call.body) for call in peer.calls] == [(0, body[:10])] * 2


@pytest.mark.parametrize(
    ("previewed", "complete", "expected"),
    [("*", "exe, bat", {"/a.txt", "/a.jpg", "/exe"}), ("txt", "*", {"/a.txt"})],
)
def test_the_lists_of_extensions(world, app, peer, previewed, complete, expected):
    peer.options |= {"Preview": 1, "Transfer-Ignore": "jpg"}
    peer.options |= {"Transfer-Preview": previewed, "Transfer-Complete": complete}
    proxy = world.proxy(guard(world, app, icap("request", peer)))
    paths = ["/a.txt", "/a.jpg", "/exe", "/a.EXE", "/a.bat?b.txt"]
    assert [ask(proxy, path, b"body") for path in paths] == [(200, b"body")] * len(paths)
    assert [(call.path, call.body) for call in peer.calls] == [(path, b"body") for path in paths]
    assert {call.path for call in peer.calls if call.preview} == expected


def test_an_answer_that_arrives_byte_by_byte(world, app, peer):
    def trickle(call):
        for byte in adapted(FORBIDDEN, b"page", FOUND):
            call.send(bytes([byte]))
            time.sleep(0.001)

    peer.answer = trickle
    proxy = world.proxy(guard(world, app, icap("request", peer)))
    assert ask(proxy, "/") == ask(proxy, "/") == (403, b"page")
    assert len(peer.sockets) == 1


# ---- Refusals ----


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_refusal_has_the_services_page(world, app, peer, direction):
    page = b"<p>Not this.</p>" * 16384
    head = b"HTTP/1.0 451 No\r\nContent-Type: text/html\r\nConnection: close\r\nX-Rule: 7\r\n"
    peer.options["Preview"] = 4
    peer.answer = lambda call: call.send(adapted(head, page))
    waf = guard(world, app, icap(direction, peer))
    result = upload(world, waf, "/put", b"secret" * 50_000, "-i")
    assert (result.code, result.report["status"], result.report["source"]) == (0, 451, "waf.test")
    fields, _, body = result.out.partition(b"\r\n\r\n")
    assert (body, field(fields, b"x-rule"), field(fields, b"connection")) == (page, b"7", None)
    assert inspection(waf, "/put") == ("refused", False, "status 451")
    result = world.fetch(waf, "/head", "-I")
    assert (result.code, result.report["status"], result.report["bytes"]) == (0, 451, 0)
    assert (len(app.seen), len(peer.sockets)) == (2 * (direction == "response"), 1)


def test_a_refusal_that_comes_before_the_body_is_out(world, app, peer):
    """The service closes with bytes unread, so the middlebox's writes fail."""

    def refuse_early(call):
        call.send(CONTINUE)
        call.stream.read(1)
        call.send(adapted(FORBIDDEN, b"page"))
        raise ConnectionAbortedError

    peer.options["Preview"], peer.answer = 0, refuse_early
    waf = guard(world, app, icap("request", peer, on_error="pass"))
    assert (upload(world, waf, "/", bytes(8_000_000)).out, app.seen) == (b"page", [])


def test_a_success_in_place_of_a_request_becomes_403(world, app, peer):
    peer.answer = lambda call: call.send(adapted(b"HTTP/1.1 200 OK\r\n", b"page"))
    front = gateway(world, world.nginx(), ["respond"], filters=[icap("request", peer)])
    assert world.curl(front, "/hello.txt", "-w", " %{http_code}").out == b"page 403"


def test_the_origins_own_error_is_a_refusal_only_with_a_threat(world, app, peer):
    app.answer = lambda handler, seen: handler.reply(403, b"the origin's")
    waf = guard(world, app, icap("response", peer))
    peer.answer = lambda call: call.rewrite()
    result = world.fetch(waf, "/echoed")
    assert (result.out, result.report["source"]) == (b"the origin's", ORIGIN)
    for number, (line, detail) in enumerate(
        [
            (FOUND, "Test.Threat"),
            (b"X-Infection-Found: Type=0; Threat=Worm;\r\n", "Type=0; Threat=Worm;"),
            (b"X-Violations-Found: 1\r\n\tfile\r\n\tWorm\r\n", "1 file Worm"),
        ]
    ):
        peer.answer = lambda call, line=line: call.send(adapted(FORBIDDEN, b"page", line))
        result = world.fetch(waf, f"/{number}")
        assert (result.out, result.report["source"]) == (b"page", "waf.test")
        assert inspection(waf, f"/{number}") == ("refused", False, detail)


# ---- Configuration ----

URL = "icap://127.0.0.1:1/scan"


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"in": "request"}, "url"),
        ({"url": URL}, '"in"'),
        ({"in": "request", "url": "http://127.0.0.1:1/scan"}, "an icap:// or icaps:// URL"),
        ({"in": "request", "url": [URL, "127.0.0.1:1"]}, "an icap:// or icaps:// URL"),
        ({"in": "request", "url": URL + " 2"}, "%20"),
        ({"in": "request", "url": []}, "1 to 32 servers"),
        ({"in": "request", "url": [URL] * 33}, "1 to 32 servers"),
        ({"in": "request", "url": URL, "ca": "ca.pem"}, "only an icaps://"),
        ({"in": "request", "url": URL, "tls": {}}, "only an icaps://"),
        ({"in": "request", "url": "icaps://127.0.0.1/scan", "ca": "none.pem"}, "none.pem"),
        ({"in": "request", "url": URL, "connections": 0}, "from 1 to 4096"),
        ({"in": "request", "url": URL, "timeout": 0}, "no time"),
        ({"in": "request", "url": URL, "on-error": "ignore"}, "refuse"),
    ],
)
def test_a_bad_key_is_named(world, keys, words):
    assert words in route_error(world, ["respond"], filters=[{"icap": keys}])


def test_the_certificate_has_to_permit_refusals(world):
    assert "--allow respond" in route_error(world, filters=[icap("request", URL)])
