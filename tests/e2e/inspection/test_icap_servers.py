"""The icap filter's connections and lists of servers, and services that fail."""

import threading
from contextlib import closing
from pathlib import Path

import pytest
from application import running_application
from connections import deaf_address
from harness import World, free_port, in_background, wait_until
from icap_peer import (
    CLEAN,
    CONTINUE,
    FORBIDDEN,
    FOUND,
    LAST_CHUNK,
    Call,
    IcapPeer,
    adapted,
    ask,
    guard,
    icap,
    inspection,
    with_field,
)
from refusals import assert_logged

SECRET = b"what is held " * 100
OK = (200, b"")
BROKEN = b"ICAP/1.0 500 Server Error\r\n\r\n"


@pytest.fixture
def other():
    with IcapPeer() as peer:
        yield peer


def dead_url():
    return f"icap://127.0.0.1:{free_port()}/scan"


# ---- Connections ----


@pytest.mark.parametrize(
    ("keys", "options"),
    [({"connections": 2}, {"Max-Connections": 50}), ({}, {"Max-Connections": 2})],
)
def test_connections_are_limited_from_the_start(world, app, peer, keys, options):
    """Responses are judged, so the application tells when all six are on their way."""
    offering, judging = threading.Event(), threading.Event()
    peer.options |= options
    peer.answer_options = lambda call: (offering.wait(60), call.send(peer.offer()))
    peer.answer = lambda call: (judging.wait(60), call.allow())
    waf = guard(world, app, icap("response", peer, **keys) | {"unless": {"path": "/free"}})
    proxy = world.proxy(waf)
    asked = [in_background(ask, proxy, f"/{number}") for number in range(6)]
    wait_until(lambda: len(app.seen) == 6 and peer.history, "the requests")
    assert ask(proxy, "/free") == OK
    offering.set()
    wait_until(lambda: len(peer.calls) >= 2, "two calls at once")
    assert (ask(proxy, "/free"), len(peer.calls)) == (OK, 2)
    judging.set()
    assert [each.result() for each in asked] == [OK] * 6
    assert (len(peer.calls), len(peer.sockets)) == (6, 2)


@pytest.mark.parametrize("size", [0, 400_000])
def test_a_kept_connection_that_breaks_is_replaced(world, app, peer, size):
    waf = guard(world, app, icap("request", peer))
    proxy, body = world.proxy(waf), b"x" * size
    assert ask(proxy, "/first") == OK
    peer.answer = lambda call: call.allow() if call.connection else call.hang_up()
    assert ask(proxy, "/second", body) == (200, body)
    assert [(call.connection, call.body or b"") for call in peer.calls[1:]] == [
        (0, body),
        (1, body),
    ]
    assert inspection(waf, "/second") == ("clean", True, None)


def test_a_connection_that_is_out_of_step_is_not_kept(world, app, peer):
    """A spare 204 must not pass for the verdict on the next message."""
    answers = {
        "/close": b"ICAP/1.0 204 No Content\r\nConnection: close\r\n\r\n",
        "/twice": CLEAN * 2,
        "/once": CLEAN,
        "/bad": adapted(FORBIDDEN, b"page"),
    }
    peer.answer = lambda call: call.send(answers[call.path])
    proxy = world.proxy(guard(world, app, icap("request", peer)))
    assert [ask(proxy, path) for path in ("/close", "/twice", "/once")] == [OK] * 3
    peer.calls[-1].send(CLEAN)
    wait_until(lambda: len(peer.closed) == 3, "the idle connection to be closed")
    assert ask(proxy, "/bad") == (403, b"page")
    assert [call.connection for call in peer.calls] == [0, 1, 2, 3]


def test_a_client_that_leaves_frees_the_connection(world, app, peer):
    peer.answer = lambda call: call.stall() if call.path == "/left" else call.allow()
    waf = guard(world, app, icap("request", peer, connections=1, timeout="5m"))
    proxy = world.proxy(waf)
    left = in_background(ask, proxy, "/left")
    wait_until(lambda: peer.calls, "the call")
    proxy.kill()
    assert isinstance(left.exception(), ConnectionError)
    assert world.fetch(waf, "/next").report["status"] == 200
    assert [seen.path for seen in app.seen] == ["/next"]


# ---- Lists of servers ----


def test_servers_take_turns(world, app, peer, other):
    proxy = world.proxy(guard(world, app, icap("request", [peer, other])))
    assert [ask(proxy, f"/{number}") for number in range(4)] == [OK] * 4
    assert [call.path for call in peer.calls] == ["/0", "/2"]
    assert [call.path for call in other.calls] == ["/1", "/3"]


def test_the_next_server_is_asked_and_one_that_failed_rests(world, app, peer, other):
    dead, peer.answer = dead_url(), lambda call: call.hang_up(CLEAN[:-3])
    waf = guard(world, app, icap("request", [dead, peer, other]))
    proxy = world.proxy(waf)
    assert [ask(proxy, f"/{number}", SECRET) for number in range(4)] == [(200, SECRET)] * 4
    assert [call.body for call in other.calls] == [SECRET] * 4
    result, released, detail = inspection(waf, "/0")
    assert (result, released) == ("clean", True)
    assert detail.index(dead) < detail.index(peer.url)
    assert (len(peer.calls), inspection(waf, "/3")) == (1, ("clean", True, None))

    peer.answer, other.answer = Call.allow, lambda call: call.send(BROKEN)
    assert ask(proxy, "/last", SECRET) == (200, SECRET)
    assert peer.methods() == ["OPTIONS", "REQMOD"] * 2


def test_the_servers_that_are_left_share_the_work_evenly(world, app, peer, other):
    proxy = world.proxy(guard(world, app, icap("request", [dead_url(), peer, other])))
    assert [ask(proxy, "/") for _ in range(8)] == [OK] * 8
    assert (len(peer.calls), len(other.calls)) == (4, 4)


def test_each_server_is_asked_once(world, app, peer, other):
    peer.answer = other.answer = lambda call: call.send(BROKEN)
    waf = guard(world, app, icap("request", [peer, other]))
    assert (world.fetch(waf, "/all").report["status"], app.seen) == (502, [])
    assert (len(peer.calls), len(other.calls)) == (1, 1)
    detail = inspection(waf, "/all")[2]
    assert (detail.count(peer.url), detail.count(other.url)) == (1, 1)


def test_a_server_that_cannot_be_reached_leaves_time_for_the_next(world, app, peer):
    with deaf_address() as deaf:
        waf = guard(world, app, icap("request", [f"icap://{deaf}/scan", peer]))
        assert world.fetch(waf, "/slow").report["status"] == 200
    assert deaf in inspection(waf, "/slow")[2]


def test_a_silent_server_rests(world, app, peer, other):
    """The time may be up for the sound server too. Then it tries again with more."""
    peer.answer_options = Call.stall
    for timeout in ("600ms", "3s", "10s"):
        waf = guard(world, app, icap("request", [peer, other], timeout=timeout))
        proxy = world.proxy(waf)
        if (statuses := [ask(proxy, "/")[0] for _ in range(3)]) == [504, 200, 200]:
            break
    assert statuses == [504, 200, 200]
    assert_logged(waf, "filter", "no verdict from the service", status=504)
    wait_until(lambda: len(peer.closed) == len(peer.sockets), "the silent connection to be closed")


# ---- Services that fail ----


def echo(call, sections=None):
    return adapted(call.message, call.body, sections=sections)


def with_offset(call, change):
    kind = b"res" if call.response else b"req"
    return echo(call, b"%s-hdr=0, %s-body=%d" % (kind, kind, len(call.message) + 2 + change))


def with_chunks(call, chunks):
    return adapted(call.message, b"").removesuffix(LAST_CHUNK) + chunks


def with_length(call, change):
    length = b"%d" % (len(SECRET) + change)
    return adapted(with_field(call.message, b"content-length", length), SECRET)


# What the service sends before it hangs up, and words of the log.
FAULTS = {
    "500": (lambda call: BROKEN, "ICAP status 500"),
    "206": (lambda call: echo(call).replace(b"200 OK", b"206 Part", 1), "ICAP status 206"),
    "100": (lambda call: CONTINUE + CLEAN, "it sent 100"),
    "HTTP": (lambda call: b"HTTP/1.1 204 No Content\r\n\r\n", "not valid ICAP"),
    "nothing": (lambda call: b"", "closed the connection"),
    "half a 204": (lambda call: CLEAN[:-2], "closed the connection"),
    "half a head": (lambda call: echo(call)[:80], "closed the connection"),
    "half a body": (lambda call: echo(call)[:-500], "closed the connection"),
    "no last chunk": (lambda call: echo(call)[:-5], "closed the connection"),
    "endless head": (lambda call: CLEAN[:-2] + b"X-Long: " + b"a" * 66_000, "65536"),
    "no sections": (lambda call: b"ICAP/1.0 200 OK\r\n\r\n", "its answer holds no"),
    "no head": (lambda call: echo(call, b"null-body=0"), "its answer holds no"),
    "falling offsets": (lambda call: echo(call, b"req-hdr=9, req-body=3"), "do not rise"),
    "negative offset": (lambda call: echo(call, b"req-hdr=0, req-body=-1"), "do not rise"),
    "huge offset": (lambda call: echo(call, b"req-hdr=0, req-body=4294967296"), "more than"),
    "no body section": (lambda call: echo(call, b"req-hdr=0"), "then one body"),
    "early offset": (lambda call: with_offset(call, -2), "where Encapsulated says"),
    "late offset": (lambda call: with_offset(call, 2), "where Encapsulated says"),
    "small chunk size": (lambda call: with_chunks(call, b"2\r\nabc\r\n" + LAST_CHUNK), "chunk"),
    "large chunk size": (lambda call: with_chunks(call, b"ff\r\nabc\r\n" + LAST_CHUNK), "closed"),
    "huge chunk size": (lambda call: with_chunks(call, b"f" * 17 + b"\r\nabc\r\n"), "chunk"),
    "small length": (lambda call: with_length(call, -1), "content-length of 1299"),
    "large length": (lambda call: with_length(call, 1), "content-length of 1301"),
    "body left out": (lambda call: adapted(call.message), "has 0 bytes"),
    "body too large": (lambda call: adapted(call.message, bytes(1_100_000)), "more than 1058816"),
    "bad head": (lambda call: echo(call).replace(b"HTTP/1.1", b"HTTP/one"), "malformed"),
}


@pytest.fixture(scope="module", params=["request", "response"])
def rig(request, tmp_path_factory, authority):
    """Its middlebox has to outlive every fault."""
    with (
        IcapPeer() as peer,
        running_application() as app,
        closing(World(tmp_path_factory.mktemp("faults"), authority)) as world,
    ):
        waf = guard(world, app, icap(request.param, peer, max_body="10K"))
        yield request.param, peer, app, waf, world.proxy(waf)


def connections_to(listener):
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    return len({row[1] for row in rows if row[2:4] == [f"0100007F:{listener.port:04X}", "01"]})


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_refuses_that_message_and_delays_no_other(rig, fault):
    direction, peer, app, waf, proxy = rig
    (spoil, words), path = FAULTS[fault], "/" + fault.replace(" ", "-")
    called, overtaken = threading.Event(), threading.Event()

    def answer(call):
        if call.path != path:
            return call.allow()
        called.set()
        overtaken.wait(60)
        call.hang_up(spoil(call))

    peer.answer = answer
    held = in_background(ask, proxy, path, SECRET)
    wait_until(called.is_set, "the call")
    assert ask(proxy, "/other", b"other") == (200, b"other")
    wait_until(lambda: connections_to(waf) == 1, "both to be on one connection")
    assert not held.done()
    overtaken.set()
    assert held.result() == (502, b"502 Bad Gateway\n")
    result, released, detail = inspection(waf, path)
    assert (result, released) == ("error", False)
    assert words in detail and peer.url in detail
    assert_logged(waf, "filter", words, url=f"https://origin.test{path}", status=502)
    assert (path in [seen.path for seen in app.seen]) == (direction == "response")


@pytest.mark.parametrize("direction", ["request", "response"])
def test_a_server_that_is_down(world, app, direction):
    url = dead_url()
    waf = guard(world, app, icap(direction, url))
    assert ask(world.proxy(waf), "/down", SECRET) == (502, b"502 Bad Gateway\n")
    assert len(app.seen) == (direction == "response")
    assert inspection(waf, "/down")[:2] == ("error", False)
    assert_logged(waf, "filter", url)


@pytest.mark.parametrize("on_error", ["refuse", "pass"])
def test_a_server_that_hangs(world, app, peer, on_error):
    peer.answer = lambda call: call.stall(echo(call)[:9])
    waf = guard(world, app, icap("request", peer, timeout="300ms", on_error=on_error))
    passes = on_error == "pass"
    assert world.fetch(waf, "/hangs").report["status"] == (200 if passes else 504)
    result, released, detail = inspection(waf, "/hangs")
    assert (result, released, len(app.seen)) == ("error", passes, passes)
    assert "no verdict from the service" in detail


@pytest.mark.parametrize("direction", ["request", "response"])
def test_on_error_pass_releases_the_original(world, app, peer, direction):
    waf = guard(world, app, icap(direction, peer, on_error="pass"))
    proxy = world.proxy(waf)
    for number, fault in enumerate(["500", "nothing", "half a body", "large length"]):
        peer.answer = lambda call, fault=fault: call.hang_up(FAULTS[fault][0](call))
        passes = fault in ("500", "nothing")  # a 200 that is cut short may be a refusal
        expected = (200, SECRET) if passes else (502, b"502 Bad Gateway\n")
        assert ask(proxy, f"/{number}", SECRET) == expected
        result, released, detail = inspection(waf, f"/{number}")
        assert (result, released) == ("error", passes) and FAULTS[fault][1] in detail


# ---- Refusals that break off ----

NAMED, UNNAMED = adapted(FORBIDDEN, b"page" * 9, FOUND), adapted(FORBIDDEN, b"page" * 9)
BEGUN = {
    "/in-the-page": UNNAMED[:-20],
    "/page-too-large": adapted(FORBIDDEN, bytes(256 * 1024 + 1)),
    "/named-before-the-head": NAMED.partition(b"HTTP/1.1")[0],
    "/named-in-an-error": b"ICAP/1.0 403 Forbidden\r\n" + FOUND + b"\r\n",
    "/named-with-bad-offsets": adapted(FORBIDDEN, b"", FOUND, b"res-hdr=5, res-body=1"),
    "/named-with-a-bad-head": adapted(b"HTTP/1.1 forbidden\r\n", b"", FOUND),
    "/named-in-a-cleaned-body": adapted(b"HTTP/1.1 200 OK\r\n", b"cleaned" * 9, FOUND)[:-20],
}
# To a request, any response is a refusal.
BEGUN_FOR_REQUESTS = {
    "/before-the-head": UNNAMED.partition(b"HTTP/1.1")[0],
    "/with-a-bad-head": adapted(b"HTTP/1.1 forbidden\r\n", b""),
}


@pytest.mark.parametrize("direction", ["request", "response"])
def test_a_refusal_that_breaks_off_stands(world, app, peer, other, direction):
    """Neither on-error nor the next server, which would say 204, undoes it."""
    answers = BEGUN | (BEGUN_FOR_REQUESTS if direction == "request" else {})
    peer.answer = other.answer = lambda call: (
        call.hang_up(answers.pop(call.path)) if call.path in answers else call.allow()
    )
    waf = guard(world, app, icap(direction, [peer, other], on_error="pass"))
    proxy, paths = world.proxy(waf), list(answers)
    results = {path: ask(proxy, path, SECRET) for path in paths}
    assert results == dict.fromkeys(paths, (403, b"403 Forbidden\n"))
    for path in paths:
        result, released, detail = inspection(waf, path)
        assert (result, released, "Test.Threat" in detail) == ("refused", False, "named" in path)


@pytest.mark.parametrize("path", ["/in-the-page", "/named-before-the-head"])
def test_a_refusal_that_hangs_stands(world, app, peer, path):
    """The time may be up before the refusal has begun. Then it tries again with more."""
    peer.answer = lambda call: call.stall(BEGUN[path])
    for timeout in ("300ms", "2s", "10s"):
        app.seen.clear()
        waf = guard(world, app, icap("request", peer, timeout=timeout, on_error="pass"))
        if (status := world.fetch(waf, path).report["status"]) != 200:
            break
    assert (status, app.seen, inspection(waf, path)[1]) == (504, [], False)


def test_a_200_that_is_cut_short_goes_to_no_other_server(world, app, peer, other):
    peer.answer = other.answer = lambda call: call.hang_up(echo(call)[:-9])
    waf = guard(world, app, icap("request", [peer, other]))
    assert ask(world.proxy(waf), "/cut", SECRET)[0] == 502
    assert len(peer.calls + other.calls) == 1


def test_a_refusal_with_status_201(world, app, peer):
    peer.answer = lambda call: call.send(UNNAMED.replace(b"200 OK", b"201 Created", 1))
    waf = guard(world, app, icap("request", peer, on_error="pass"))
    assert (ask(world.proxy(waf), "/", SECRET), app.seen) == ((403, b"page" * 9), [])


def test_an_infected_error_page_does_not_come_back_as_the_refusal(world, app, peer):
    app.answer = lambda handler, _: handler.reply(404, SECRET)
    peer.answer = lambda call: call.send(adapted(call.response, call.read(), FOUND))
    waf = guard(world, app, icap("response", peer))
    assert ask(world.proxy(waf), "/") == (403, b"403 Forbidden\n")


def test_a_full_spool_is_not_laid_at_the_door_of_the_server(world, app, peer):
    peer.answer = lambda call: call.rewrite(body=bytes(900_000))
    waf = guard(world, app, icap("request", peer), top={"spool": {"max-size": "200K"}})
    assert ask(world.proxy(waf), "/full", SECRET)[0] == 503
    assert inspection(waf, "/full")[2].startswith("the spool is full")
