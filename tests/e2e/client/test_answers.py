"""What the client makes of a response that is a middlebox's, or that a middlebox brought about."""

import pytest
from harness import HELLO, ORIGIN, run
from origins import gateway
from refusals import assert_refused

OTHER = "other.test"
TOLD = "hopseal-client: warning: waf.test answered"


def blocking(world, next_hop, **block):
    """A middlebox for both origins that answers for /old."""
    cert = world.ca.middlebox(allow=["respond"], origins=[ORIGIN, OTHER])
    filters = [{"block": {"path": "/old", **block}}]
    return world.middlebox(next_hop, cert=cert, names=[ORIGIN, OTHER], filters=filters)


def setting(world, next_hop, direction, fields, allow=()):
    filters = [
        {"set-header": {"in": direction, "name": name, "value": value}}
        for name, value in fields.items()
    ]
    allow = [f"{direction}-header:{name}" for name in fields] + list(allow)
    cert = world.ca.middlebox(allow=allow, origins=[ORIGIN, OTHER])
    return world.middlebox(next_hop, cert=cert, names=[ORIGIN, OTHER], filters=filters)


def statuses(result):
    return [report["status"] for report in result.reports]


@pytest.mark.parametrize("status", [300, 302, 403, 503])
def test_an_answer_is_told_and_is_never_a_success(world, status):
    waf = blocking(world, world.server(), status=status)
    result = world.fetch(waf, "/old", "-i")
    assert (result.code, result.report["answered_by"]) == (0, "waf.test")
    assert f"{TOLD} in the server's place, with status {status}" in result.err
    assert b"hopseal-" not in result.out
    assert world.fetch(waf, "/old", "-s").err == ""
    assert TOLD in world.fetch(waf, "/old", "-sS").err

    result = world.fetch(waf, "/old", "-fL", "-o", "got")
    assert (result.code, result.error["check"]) == (22, "status")
    assert not (world.folder / "got").exists()

    result = world.fetch(waf, "/hello.txt", "-f")
    assert (result.code, result.err, "answered_by" in result.report) == (0, "", False)


def test_the_local_proxy_tells_of_an_answer(world):
    proxy = world.proxy(blocking(world, world.server()))
    head = run("curl", "-sSi", f"http://{proxy}/old").stdout
    assert (head.split()[1], b"hopseal-answer" in head) == (b"403", False)
    assert proxy.reports()[0]["answered_by"] == "waf.test"
    assert TOLD in proxy.output.read_text()


@pytest.mark.parametrize("method", [[], ["-I"]])
def test_a_redirect_within_the_origin_is_followed(world, method):
    waf = blocking(world, world.server(), status=307, location="/hello.txt")
    result = world.fetch(waf, "/old", "-fL", *method)
    assert (result.code, statuses(result), result.err.count(TOLD)) == (0, [307, 200], 1)
    result = world.fetch(waf, "/old", "-f", *method)
    assert (result.code, result.error["check"]) == (22, "status")
    assert "307, and is from waf.test" in result.err


@pytest.mark.parametrize("status", [303, 307])
@pytest.mark.parametrize("method", [["--data-binary", "pay"], ["-X", "DELETE"]])
def test_a_redirect_is_followed_only_for_get_and_head(world, app, status, method):
    waf = blocking(world, world.server(root=None, backend=app.url), status=status, location="/new")
    result = world.fetch(waf, "/old", "-L", "--follow-middlebox", *method)
    assert (result.code, statuses(result)) == (0, [status])
    assert "only for GET and HEAD" in result.err
    assert_refused(world.fetch(waf, "/old", "-fL", *method), "status", "only for GET and HEAD")
    assert not app.seen


@pytest.mark.parametrize("target", [OTHER, f"{ORIGIN}:8443"])
def test_a_redirect_to_another_origin_needs_consent(world, target):
    server = world.server(names=[ORIGIN, OTHER])
    waf = blocking(world, server, location=f"https://{target}/hello.txt")
    result = world.fetch(waf, "/old", "-fL")
    assert (result.code, statuses(result)) == (22, [302])
    assert_refused(result, "status", "only with --follow-middlebox")
    result = world.fetch(waf, "/old", "-fL", "--follow-middlebox")
    assert (result.code, statuses(result), result.out) == (0, [302, 200], HELLO)


@pytest.mark.parametrize("written", ["location", ":status"])
def test_a_redirect_that_a_middlebox_wrote_is_its_own(world, app, written):
    elsewhere = f"https://{OTHER}/"
    status, location = (302, "/mine") if written == "location" else (201, elsewhere)
    app.answer = lambda handler, _: handler.reply(status, b"", [("location", location)])
    server = world.server(names=[ORIGIN, OTHER], root=None, backend=app.url)
    fields = {written: elsewhere if written == "location" else "302"}
    result = world.fetch(setting(world, server, "response", fields), "/", "-fL")
    assert (result.code, statuses(result), len(app.seen)) == (22, [302], 1)
    assert (result.report["source"], result.report["answered_by"]) == (ORIGIN, "waf.test")
    assert_refused(result, "status", f"{TOLD} by writing this redirect")


def test_the_servers_own_redirect_is_followed_as_ever(world, app):
    app.answer = lambda handler, seen: handler.reply(
        *((307, b"", [("location", f"https://{OTHER}/new")]) if seen.path == "/" else (200,))
    )
    server = world.server(names=[ORIGIN, OTHER], root=None, backend=app.url)
    waf = setting(world, server, "response", {"via": "waf"})
    result = world.fetch(waf, "/", "-fL", "--data-binary", "pay")
    assert (result.code, statuses(result), result.err) == (0, [307, 200], "")


def test_a_gateways_answer_is_a_middleboxs_too(world):
    filters = [{"block": {"path": "/old", "location": f"https://{OTHER}/"}}]
    before = gateway(world, world.nginx(), ["respond"], filters=filters)
    result = world.fetch(before, "/old", "--allow-partial", "-fL")
    assert (result.code, statuses(result)) == (22, [302])
    assert_refused(result, "status", "gateway.test answered in the server's place")


def test_an_answer_does_not_finish_a_download(world, app):
    app.answer = lambda handler, _: handler.reply(416, b"", [("content-range", "bytes */5")])
    waf = world.middlebox(world.server(), allow=["respond"], filters=[{"ask": {"url": app.url}}])
    (world.folder / "got.part").write_bytes(HELLO[:5])
    result = world.fetch(waf, "/hello.txt", "-C", "5", "-o", "got")
    assert (result.code, result.error["check"]) == (33, "resume")
    assert not (world.folder / "got").exists()
    assert (world.folder / "got.part").read_bytes() == HELLO[:5]


@pytest.mark.parametrize("field", [{"range": "bytes=0-4"}, {"if-none-match": "*"}])
@pytest.mark.parametrize("role", ["middlebox", "gateway"])
def test_a_206_or_304_has_to_be_one_that_was_asked_for(world, field, role):
    next_hop = world.server() if role == "middlebox" else world.nginx()
    waf = setting(world, next_hop, "request", field, ["gateway"])
    result = world.fetch(waf, "/hello.txt", "-f", "--allow-partial")
    assert (result.code, result.out) == (122, b"")
    assert (result.error["check"], result.error["suspects"]) == ("record-format", ["waf.test"])

    ((name, value),) = field.items()
    result = world.fetch(waf, "/hello.txt", "-f", "--allow-partial", "-H", f"{name}: {value}")
    assert (result.code, result.report["status"]) == (0, 206 if name == "range" else 304)


def test_a_middlebox_can_neither_write_nor_answer_a_206_or_304(world):
    server = world.server()
    for waf in (
        setting(world, server, "response", {":status": "206"}),
        blocking(world, server, status=304),
    ):
        result = world.fetch(waf, "/old")
        assert_refused(result, "record-format")
        assert result.error["suspects"] == ["waf.test"]


def test_a_server_may_read_an_untouched_request_as_one_for_a_range(world, app):
    app.answer = lambda handler, _: handler.reply(206, b"rows")
    waf = setting(world, world.server(root=None, backend=app.url), "response", {"via": "waf"})
    assert world.fetch(waf, "/?limit=1", "-f").out == b"rows"


def test_the_protocols_own_fields_do_not_come_from_outside(world, app):
    forged = [("hopseal-answer", "00"), ("hopseal-changes", "01")]
    app.answer = lambda handler, seen: handler.reply(
        403 if seen.path == "/ask" else 200, b"", forged
    )
    server = world.server(root=None, backend=app.url)
    asking = world.middlebox(
        server, allow=["respond"], filters=[{"ask": {"url": app.url + "/ask"}}]
    )
    stock = gateway(world, world.nginx("add_header hopseal-changes 01;"))
    for via, answerer in ((server, None), (asking, "waf.test"), (stock, None)):
        result = world.fetch(via, "/hello.txt", "-i", "--allow-partial")
        assert (result.code, result.report.get("answered_by")) == (0, answerer), result.err
        assert b"hopseal-" not in result.out


@pytest.mark.parametrize(
    "meddling",
    [
        {"block": {"method": "OPTIONS"}},
        {"set-header": {"in": "request", "name": "hopseal-inquiry", "value": "00"}},
        {"set-header": {"in": "response", "name": "hopseal-transcript", "value": "00"}},
    ],
)
def test_only_the_server_speaks_on_a_second_path(world, meddling):
    server = world.server()
    allow = ["respond", "request-header:*", "response-header:*"]
    second = world.middlebox(server, allow=allow, filters=[meddling])
    result = world.fetch(server, "/hello.txt", "--second-path", second)
    assert_refused(result, "second-path", "a middlebox answered the inquiry, or changed it")
