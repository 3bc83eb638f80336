"""What the two ends seal, and what a middlebox between them is left with."""

import hashlib
import random

import pytest
from dishonest import CHEAT, cheat
from harness import BUILD, HELLO, program, run
from origins import gateway
from refusals import PATH_REFUSED, RECORD_REFUSED, assert_refused
from sealed import ALL, COOKIE, LOGIN, PAGE, SET_COOKIE, assert_logged_in, readable, sealing

EVERYTHING = [
    "request-header:*",
    "response-header:*",
    "request-body",
    "response-body",
    "respond",
]


@pytest.mark.parametrize("seal", [[], *([part] for part in ALL), ALL], ids="+".join)
def test_a_middlebox_reads_just_what_is_not_listed(world, app, seal):
    spy = cheat(world, sealing(world, app, seal), "eavesdrop", allow=EVERYTHING)
    result = world.fetch(spy, "/login", "-i", *LOGIN)
    assert result.report["verdict"] == "audited", result.err
    assert_logged_in(app.seen[0])
    head, body = result.out.split(b"\r\n\r\n")
    assert body == PAGE
    assert {f"set-cookie: {SET_COOKIE}", f"content-length: {len(PAGE)}"} <= set(
        head.decode().splitlines()
    )
    assert b"hopseal-sealed" not in head
    recorded = spy.output.read_bytes()
    assert b"/login" in recorded
    assert readable(recorded) == set(ALL) - set(seal)


@pytest.mark.parametrize("size", [0, 1, 65519, 65520, 65521, 65536, 3_000_000])
def test_bodies_of_any_size_arrive_whole(world, app, size):
    waf = world.middlebox(sealing(world, app))
    app.answer = lambda handler, seen: handler.reply(200, seen.body)
    upload = world.file("upload")
    upload.write_bytes(random.Random(size).randbytes(size))
    result = world.fetch(waf, "/", "--data-binary", f"@{upload}")
    assert result.code == 0, result.err
    assert hashlib.sha256(result.out).digest() == hashlib.sha256(upload.read_bytes()).digest()
    assert result.report["bytes"] == size


def test_files_keep_their_lengths_and_ranges(world):
    waf = world.middlebox(world.server(seal=ALL))
    assert world.fetch(waf).out == HELLO
    assert f"content-length: {len(HELLO)}".encode() in world.fetch(waf, "/hello.txt", "-I").out
    assert world.fetch(waf, "/hello.txt", "-r", "6-9").out == HELLO[6:10]
    assert world.fetch(waf, "/missing").report["status"] == 404


def test_interim_heads_and_trailers_are_sealed(world, app):
    server = sealing(world, app, ["response-header:x-secret"])
    app.answer = lambda handler, seen: handler.wfile.write(
        b"HTTP/1.1 103 Early Hints\r\nx-secret: early-s3cret\r\nx-open: early-open\r\n\r\n"
        b"HTTP/1.1 200 OK\r\ntransfer-encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n"
        b"x-secret: late-s3cret\r\nx-open: late-open\r\n\r\n"
    )
    spy = cheat(world, server, "eavesdrop")
    proxy = world.proxy(spy)
    done = run("curl", "-sS", "-D", "-", f"http://{proxy}/")
    recorded = spy.output.read_bytes()
    for when in (b"early", b"late"):
        assert when + b"-s3cret" in done.stdout, done.stderr
        assert when + b"-open" in recorded
    assert b"s3cret" not in recorded


@pytest.mark.parametrize("seal", ["request-body", "response-body"])
def test_the_hashes_of_a_body_are_sealed_with_it(world, app, seal):
    names = ["content-digest", "content-md5", "repr-digest", "digest"]
    spy = cheat(world, sealing(world, app, seal), "eavesdrop")
    options = [word for name in names for word in ("-H", f"{name}: h4sh-of-{name}")]
    assert world.fetch(spy, "/", *LOGIN, *options).out == PAGE
    assert [app.seen[0].values(name) for name in names] == [[f"h4sh-of-{name}"] for name in names]
    assert spy.output.read_bytes().count(b"h4sh") == (0 if seal == "request-body" else len(names))


def test_repeated_fields_keep_their_order(world, app):
    waf = world.middlebox(sealing(world, app, ["request-header:x-key"]))
    values = ["b", "a", "", "c" * 3000]
    options = [word for v in values for word in ("-H", f"X-Key: {v}" if v else "X-Key;")]
    assert world.fetch(waf, "/", *options).code == 0
    assert app.seen[0].values("x-key") == values


def test_a_seal_that_outgrows_the_head_is_refused_with_its_cause(world, app):
    server = sealing(world, app, top={"limits": {"header-bytes": 65536}})
    result = world.fetch(server, "/", "-H", "cookie: " + "c" * 55000)
    assert_refused(result, "limit", "sealed fields")
    assert app.seen == []


@pytest.mark.parametrize("seal", ["request-header:authorization", "request-body"])
def test_no_mark_tells_of_a_sealed_field(world, app, seal):
    """Over HTTP/2, curl sends authorization as never indexed."""
    spy = cheat(world, sealing(world, app, seal), "eavesdrop")
    assert world.curl(gateway(world, spy), "/", "--http2", "-u", "ann:secret").out == PAGE
    requests = spy.output.read_bytes().partition(b":status")[0]
    assert (b"hopseal-never-indexed" in requests) == (seal == "request-body")


def test_a_clients_own_field_of_that_name_goes_nowhere(world, app):
    for seal in ([], ALL):
        result = world.fetch(sealing(world, app, seal), "/", *LOGIN, "-H", "hopseal-sealed: AAAA")
        assert result.out == PAGE, result.err
        assert_logged_in(app.seen.pop())


def test_a_stock_client_gets_ordinary_http(world, app):
    server = sealing(world, app)
    spy = cheat(world, server, "eavesdrop")
    for entry in (server, gateway(world, spy)):
        assert world.curl(entry, "/login", *LOGIN).out == PAGE
        assert_logged_in(app.seen.pop())
    recorded = spy.output.read_bytes()
    assert b"/login" in recorded
    assert readable(recorded) == set()


@pytest.mark.parametrize(
    ("trick", "direction", "words"),
    [
        ("alter-body", "response", "response body, which is sealed"),
        ("alter-body", "request", "request body, which is sealed"),
        ("alter-path", "request", "fix a request's target"),
    ],
)
def test_no_permission_reaches_a_sealed_part(world, app, trick, direction, words):
    allow = [*EVERYTHING, "request-header::path"]
    server = sealing(world, app)
    app.answer = lambda handler, _: handler.reply(200, bytes(200_000))
    result = world.fetch(cheat(world, server, trick, direction, allow), "/a", *LOGIN)
    assert (result.code, any(result.out)) == (RECORD_REFUSED, False)
    assert (result.error["check"], result.error["suspects"]) == ("permission", [CHEAT])
    assert words in result.error["message"]


def test_the_first_release_is_refused_before_a_secret_is_sent(world, app, released):
    server = sealing(world, app)
    world.build = released
    old, old_gateway = world.middlebox(server, "old.test"), gateway(world, server)
    assert_refused(world.fetch(server, "/", *LOGIN[:4]), "attestation", "0x8011")
    assert world.curl(old_gateway, "/", *LOGIN).out.startswith(b"502")
    world.build = BUILD
    result = world.fetch(old, "/", *LOGIN)
    assert (result.code, result.error["suspects"]) == (PATH_REFUSED, ["old.test"])
    assert "does not announce that it accepts" in result.err
    assert app.seen == []


def test_a_part_is_read_in_any_case(world, app):
    spy = cheat(world, sealing(world, app, "Request-Header:Cookie"), "eavesdrop")
    assert world.fetch(spy, "/", *LOGIN).out == PAGE
    assert COOKIE.encode() not in spy.output.read_bytes()


@pytest.mark.parametrize(
    ("seal", "words"),
    [
        (["cookie"], "the forms are request-header:NAME"),
        (["respond"], "the forms are"),
        (["request-header:"], "the forms are"),
        (["request-header::path"], "pseudo-fields"),
        (["request-header:*"], "without a pattern"),
        (["request-header:x y"], "not a field name"),
        (["request-header:content-type"], "content-*"),
        (["response-header:content_encoding"], "content-*"),
        (["request-header:hopseal-client"], "the protocol's own"),
        (["request-header:host"], "one connection"),
        (["request-header:" + "x" * 120], "longer than 128 bytes"),
        (["request-body", "Request-Body"], "listed twice"),
        ([f"request-header:x-{number}" for number in range(33)], "at most 32"),
    ],
)
def test_a_list_that_cannot_be_sealed_is_refused(world, seal, words):
    config = world.write_config({"listen": "127.0.0.1:1", "sites": [world.site(seal=seal)]})
    done = run(program("server"), "--check", "-c", config)
    assert done.returncode == 2
    assert words in done.stderr.decode()
    assert f"{config}:" in done.stderr.decode()


def test_a_gateway_may_change_what_it_then_seals(world, app):
    server = sealing(world, app)
    change = {"set-header": {"in": "request", "name": "cookie", "value": "by=gateway"}}
    entry = gateway(world, server, ["request-header:cookie"], filters=[change])
    assert world.curl(entry, "/", *LOGIN).out == PAGE
    assert app.seen[0].values("cookie") == ["by=gateway"]
    [made] = server.reports()[0]["modifications"]
    assert (made["field"], made["trust"]) == ("cookie", "hearsay")
