"""What inspectors make of a message with sealed parts."""

import pytest
from firewall import CORE_RULE_SET, modsecurity, rule_ids
from icap_peer import icap, with_field
from inspectors import asking, inspections, outcome, running_scanner, upload
from refusals import assert_logged
from sealed import ALL, FORM, LOGIN, PAGE, SET_COOKIE, assert_logged_in, sealing

ALLOW = [
    *("request-header:*", "request-header::path", "request-body"),
    *("response-header:*", "response-body", "respond"),
]
DIRECTIONS = pytest.mark.parametrize("direction", ["request", "response"])


@pytest.fixture
def scanner():
    with running_scanner() as scanner:
        yield scanner


def accepting(world, app, *filters, seal=ALL):
    server = sealing(world, app, seal)
    return world.middlebox(server, allow=ALLOW, filters=list(filters), sealed="accept")


@DIRECTIONS
def test_a_sealed_body_is_unreadable(world, app, scanner, direction):
    box = accepting(world, app, asking(scanner, direction))
    result = world.fetch(box, "/login", *LOGIN)
    assert (result.report["status"], result.report["source"]) == (403, "waf.test")
    assert outcome(box, "/login") == ("unreadable", False)
    assert_logged(box, "filter", f"cannot be inspected: the site seals {direction}-body")
    assert (scanner.seen, len(app.seen)) == ([], int(direction == "response"))


@DIRECTIONS
def test_one_that_may_pass_still_has_its_head_judged(world, app, scanner, direction):
    box = accepting(world, app, asking(scanner, direction, unreadable="pass"))
    assert world.fetch(box, "/login", *LOGIN).out == PAGE
    assert_logged_in(app.seen[0])
    assert outcome(box, "/login") == ("unreadable", True)
    (question,) = scanner.seen
    assert (question.body, question.values("hopseal-sealed")) == (b"", [])
    assert f"seals {direction}-body" in question.values("hopseal-unreadable")[0]
    large = bytes(range(256)) * 2000
    assert upload(world, box, large).out == PAGE
    assert app.seen[1].body == large
    scanner.answer = lambda handler, _: handler.reply(451)
    assert world.fetch(box, "/no", *LOGIN).report["status"] == 451


@DIRECTIONS
def test_a_body_of_tags_alone_is_empty(world, app, scanner, direction):
    box = accepting(world, app, asking(scanner, direction, max_body=0))
    app.answer = lambda handler, _: handler.wfile.write(
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n"
    )
    for path, options in {"/get": [], "/put": ["-T", "-"]}.items():
        result = world.fetch(box, path, *options, input=b"")
        assert (result.code, outcome(box, path)) == (0, ("clean", True)), result.err
        assert scanner.seen.pop().body == b""


def test_a_body_that_is_not_sealed_is_judged(world, app, scanner):
    box = accepting(world, app, asking(scanner), seal=[p for p in ALL if p != "request-body"])
    assert world.fetch(box, "/login", *LOGIN).out == PAGE
    assert (scanner.seen[0].body, scanner.seen[0].values("cookie")) == (FORM, [])
    assert upload(world, box, b"CONFIDENTIAL").report["status"] == 451


def test_a_later_middleboxs_answer_is_read(world, app, scanner):
    inner = world.middlebox(
        sealing(world, app), "inner.test", ["respond"], filters=[{"block": {"path": "/*"}}]
    )
    filters = [asking(scanner, "response")]
    box = world.middlebox(inner, allow=["respond"], filters=filters, sealed="accept")
    assert world.fetch(box, "/").report["source"] == "inner.test"
    assert scanner.seen[0].body == b"403 Forbidden\n"


def test_an_authorisers_refusal_goes_without_sealed_fields(world, app):
    with running_scanner() as login:
        fields = [("location", "/in"), ("set-cookie", "state=1")]
        login.answer = lambda handler, _: handler.reply(302, b"", fields)
        box = accepting(world, app, {"ask": {"url": login.url}})
        result = world.fetch(box, "/", "-D", (head := world.file("head")))
    assert "location: /in" in head.read_text(), result.err
    assert "state=1" not in head.read_text()


@DIRECTIONS
def test_a_seal_outlasts_a_rewrite_and_is_not_shown(world, app, peer, direction):
    added = b"X-Scanned: yes\r\nVia: ICAP/1.0 scanner\r\n"
    peer.answer = lambda call: call.rewrite(call.message + added)
    seal = [*ALL, f"{direction}-header:via"]
    box = accepting(world, app, icap(direction, peer, unreadable="pass"), seal=seal)
    result = world.fetch(box, "/login", "-i", *LOGIN)
    assert result.out.endswith(PAGE) and SET_COOKIE.encode() in result.out, result.err
    assert_logged_in(app.seen[0])
    assert [change["field"] for change in result.report["modifications"]] == ["x-scanned"]
    (call,) = peer.calls
    assert b"/login" in call.request
    assert (b"hopseal-" in call.request + call.response, call.body) == (False, None)


def setting(name):
    return lambda call: call.rewrite(with_field(call.message, name, b"x"))


@pytest.mark.parametrize(
    ("direction", "answer", "words"),
    [
        ("request", setting(b"cookie"), "cookie, since the site seals request-header:cookie"),
        ("response", setting(b"set_cookie"), "seals response-header:set-cookie"),
        ("request", lambda call: call.rewrite(call.message.replace(b"/login", b"/x")), ":path"),
        ("request", lambda call: call.rewrite(body=b"new"), "seals request-body"),
        ("response", lambda call: call.rewrite(body=b"new"), "seals response-body"),
        ("request", setting(b"hopseal-sealed"), "hopseal-sealed"),
    ],
)
def test_a_rewrite_of_a_sealed_part_is_refused_here(world, app, peer, direction, answer, words):
    peer.answer = answer
    box = accepting(world, app, icap(direction, peer, unreadable="pass"))
    result = world.fetch(box, "/login", *LOGIN)
    assert (result.report["status"], result.report["source"]) == (403, "waf.test"), result.err
    assert_logged(box, "filter", words)


def test_the_core_rule_set_is_shown_how_a_sealed_body_is_framed(world, app):
    box = accepting(world, app, modsecurity(*CORE_RULE_SET, unreadable="pass"))
    for path, options, ids in [
        ("/form", LOGIN, []),
        ("/empty", ["--data-raw", ""], []),
        ("/get", ["-X", "GET", *LOGIN], ["920171", "949110"]),
    ]:
        world.fetch(box, path, *options)
        assert rule_ids(inspections(box, path)) == ids
