"""An ICAP service that changes messages."""

import gzip
import random
import socket
from contextlib import closing

import pytest
from application import running_application
from connections import read_all
from harness import ORIGIN, World
from icap_peer import (
    CONTINUE,
    FOUND,
    IcapPeer,
    adapted,
    guard,
    icap,
    inspection,
    logged,
    upload,
    with_field,
)
from origins import Origin, field, gateway
from refusals import assert_logged

DIRECTIONS = ["request", "response"]
SIZES = [(10, 10), (10, 25), (10, 0), (10, 600_000), (600_000, 10), (600_000, 700_000)]
REPLACED = "add change"  # the old records are emptied, and new ones inserted


class Rig:
    """A middlebox that may change anything in one direction, before an application that echoes."""

    def __init__(self, world, app, peer, direction):
        self.world, self.app, self.peer, self.direction = world, app, peer, direction
        allow = [f"{direction}-header:*", f"{direction}-body"]
        self.waf = guard(world, app, icap(direction, peer), allow=allow)
        self.proxy = world.proxy(self.waf)

    def carry(self, body, fields=()):
        """Sends a message with these fields past the filter. Returns the body that arrives."""
        self.path = f"/{next(self.world.numbers)}"
        self.app.answer = lambda handler, seen: handler.reply(200, seen.body, fields)
        words = [word for name, value in fields for word in ("-H", f"{name}: {value}")]
        self.result = upload(self.world, self.waf, self.path, body, "-i", *words)
        assert (self.result.code, self.result.report["status"]) == (0, 200), self.result.err
        assert self.result.report["verdict"] == "audited"
        self.head, _, arrived = self.result.out.partition(b"\r\n\r\n")
        return arrived

    def arrived(self, name):
        if self.direction == "request":
            return next(iter(self.app.seen[-1].values(name)), None)
        return (value := field(self.head, name.encode())) and value.decode()

    def changes(self):
        changes = self.result.report["modifications"]
        assert all((each["by"], each["in"]) == ("waf.test", self.direction) for each in changes)
        assert inspection(self.waf, self.path)[:2] == ("changed" if changes else "clean", True)
        actions = {}
        for each in changes:
            actions.setdefault(each["field"] or each["part"], []).append(each["action"])
        return {name: " ".join(sorted(found)) for name, found in actions.items()}


@pytest.fixture(scope="module", params=DIRECTIONS)
def rig(request, tmp_path_factory, authority):
    with (
        IcapPeer(Preview=4) as peer,
        running_application() as app,
        closing(World(tmp_path_factory.mktemp("rewrites"), authority)) as world,
    ):
        yield Rig(world, app, peer, request.param)


def test_fields(rig):
    def edit(call):
        head = with_field(with_field(call.message, b"x-old", None), b"x-both", b"after")
        call.rewrite(head + b"X-New: 1\r\n")

    rig.peer.answer = edit
    assert (
        rig.carry(b"a body", [("x-old", "1"), ("x-both", "before"), ("x-kept", "1")]) == b"a body"
    )
    names = ["x-old", "x-both", "x-new", "x-kept"]
    assert [rig.arrived(name) for name in names] == [None, "after", "1", "1"]
    assert rig.changes() == {"x-old": "remove", "x-both": "change", "x-new": "add"}


@pytest.mark.parametrize(("before", "after"), SIZES)
def test_a_body(rig, before, after):
    old, new = random.randbytes(before), random.randbytes(after)
    rig.peer.answer = lambda call: call.rewrite(body=new)
    assert rig.carry(old) == new
    assert (rig.peer.calls[-1].body, rig.arrived("content-length")) == (old, str(after))
    changes = rig.changes()
    assert ("body" in changes, "content-length" in changes) == (True, before != after)
    receiver = logged(rig.waf.server, rig.path) if rig.direction == "request" else rig.result.report
    assert receiver["witnesses"] == ["waf.test"]


@pytest.mark.parametrize("size", [0, 10, 600_000])
def test_the_same_message_back_is_no_change(rig, size):
    rig.peer.answer = lambda call: call.rewrite()
    body = random.randbytes(size)
    fields = [("cookie", "a=1"), ("x-twice", "1"), ("cookie", "b=2"), ("x-twice", "2")]
    assert (rig.carry(body, fields), rig.changes()) == (body, {})


def test_a_change_to_the_last_byte_counts(rig):
    rig.peer.answer = lambda call: call.rewrite(body=call.read()[:-1] + b"!")
    assert rig.carry(bytes(600_000)) == bytes(599_999) + b"!"
    assert rig.changes() == {"body": REPLACED}


def test_a_body_that_was_cleaned_of_a_threat_goes_on(rig):
    new = random.randbytes(600_000)
    rig.peer.answer = lambda call: call.send(
        adapted(with_field(call.message, b"content-length", None), new, FOUND)
    )
    assert rig.carry(b"infected") == new
    assert inspection(rig.waf, rig.path) == ("changed", True, "Test.Threat")


def test_a_coded_body(rig):
    coded, coding = gzip.compress(b"some words"), [("content-encoding", "gzip")]
    rig.peer.answer = lambda call: call.rewrite()
    assert (rig.carry(coded, coding), rig.changes()) == (coded, {})

    rig.peer.answer = lambda call: call.rewrite(call.message + b"X-New: 1\r\n")
    assert (rig.carry(coded, coding), rig.changes()) == (coded, {"x-new": "add"})

    rig.peer.answer = lambda call: call.rewrite(body=call.read().upper())
    assert (rig.carry(coded, coding), rig.arrived("content-encoding")) == (b"SOME WORDS", None)
    assert rig.changes().items() >= {"content-encoding": "remove", "body": REPLACED}.items()

    recoded = gzip.compress(b"other words")
    rig.peer.answer = lambda call: call.rewrite(
        call.message + b"Content-Encoding: gzip\r\n", recoded
    )
    assert (rig.carry(coded, coding), rig.arrived("content-encoding")) == (recoded, "gzip")
    assert rig.changes().keys() == {"body", "content-length"}


@pytest.mark.parametrize("size", [5, 600_000])
def test_trailers_are_shown_and_follow_the_new_body(rig, size):
    message = b"transfer-encoding: chunked\r\n\r\n3\r\nold\r\n0\r\nx-sum: 7\r\n\r\n"
    new = b"~" * size
    rig.peer.answer = lambda call: call.rewrite(body=new)
    rig.app.answer = lambda handler, seen: handler.wfile.write(b"HTTP/1.1 200 OK\r\n" + message)
    with socket.create_connection(("127.0.0.1", rig.proxy.port), 30) as connection:
        head = b"POST / HTTP/1.1\r\nhost: localhost\r\nconnection: close, te\r\nte: trailers\r\n"
        connection.sendall(head + message)
        response = read_all(connection)
    assert field(rig.peer.calls[-1].message, b"hopseal-trailer") == b"x-sum: 7"
    seen = rig.app.seen[-1]
    if rig.direction == "request":
        assert (seen.body, seen.trailers) == (new, [("x-sum", "7")])
    else:
        assert response.count(b"~") == size and response.endswith(b"\r\n0\r\nx-sum: 7\r\n\r\n")
    assert not seen.values("hopseal-trailer") and b"hopseal-trailer" not in response.lower()


def test_a_service_that_answers_as_it_reads(world, app, peer):
    """It reads no more while it cannot write, and the body is more than the sockets hold."""

    def stream(call):
        call.send(CONTINUE + adapted(call.request, b"")[:-5])
        while size := int(line := call.stream.readline(), 16):
            call.send(line + call.stream.read(size + 2).upper())
        call.send(line + call.stream.readline())

    peer.options["Preview"], peer.answer = 0, stream
    app.answer = lambda handler, seen: handler.reply()
    waf = guard(world, app, icap("request", peer), allow=["request-body"])
    assert upload(world, waf, "/", b"abcd" * 4_000_000).report["status"] == 200
    assert app.seen[0].body == b"ABCD" * 4_000_000


def test_the_path_and_the_status(world, app, peer):
    def edit(call):
        call.rewrite(call.message.replace(b"/old ", b"/new?a ").replace(b" 200 ", b" 203 "))

    peer.answer = edit
    allow = ["request-header::path", "response-header::status"]
    waf = guard(world, app, *(icap(direction, peer) for direction in DIRECTIONS), allow=allow)
    report = world.fetch(waf, "/old").report
    assert (report["status"], report["source"], app.seen[0].path) == (203, ORIGIN, "/new?a")
    assert {each["field"] for each in report["modifications"]} == {":path", ":status"}


def test_a_message_without_a_body(world, app, peer):
    app.answer = lambda handler, seen: handler.reply(200, b"12345")
    allow = ["request-body", "response-body"]
    waf = guard(world, app, *(icap(direction, peer) for direction in DIRECTIONS), allow=allow)
    peer.answer = lambda call: call.rewrite()
    result = world.fetch(waf, "/", "-I")
    assert (field(result.out, b"content-length"), result.report["modifications"]) == (b"5", [])
    for method in ("REQMOD", "RESPMOD"):
        peer.answer = lambda call, at=method: call.rewrite(
            body=b"new" if call.method == at else None
        )
        assert world.fetch(waf, f"/{method}", "-I").report["status"] == 403
        assert_logged(waf, "filter", "gave a body", url=f"https://{ORIGIN}/{method}")


@pytest.mark.parametrize("direction", DIRECTIONS)
def test_a_change_without_its_permission_is_refused(world, app, peer, direction):
    """Even under on-error: pass. A length that is no longer true is dropped without one."""
    coding = ("content-encoding", "gzip")
    app.answer = lambda handler, seen: handler.reply(
        200, seen.body, [coding] * ("zip" in seen.path)
    )
    item = icap(direction, peer, on_error="pass")
    powerless, limited = (
        guard(world, app, item),
        guard(world, app, item, allow=[f"{direction}-body"]),
    )

    def assert_lacks(waf, permission, path, body, *arguments):
        result = upload(world, waf, path, body, *arguments)
        assert (result.out, result.report["source"]) == (b"403 Forbidden\n", "waf.test")
        assert inspection(waf, path)[:2] == ("refused", False)
        assert_logged(waf, "filter", f"lacks --allow {direction}-{permission}")
        assert (path in [seen.path for seen in app.seen]) == (direction == "response")

    peer.answer = lambda call: call.rewrite(call.message + b"X-New: 1\r\n")
    assert_lacks(limited, "header:x-new", "/field", b"old")
    peer.answer = lambda call: call.rewrite(body=b"longer")
    assert_lacks(powerless, "body", "/body", b"old")
    coded = gzip.compress(b"old")
    assert_lacks(limited, "header:content-encoding", "/zip", coded, "-H", ": ".join(coding))
    result = upload(world, limited, "/permitted", b"old")
    assert (result.code, result.out) == (0, b"longer")


@pytest.mark.parametrize("version", ["--http1.1", "--http2"])
def test_at_a_gateway(world, peer, version):
    allow = ["respond", *(f"{way}-{part}" for way in DIRECTIONS for part in ("body", "header:via"))]
    file = world.file("upload")
    with Origin(world.ca.server()) as origin:
        filters = [icap(direction, peer) for direction in DIRECTIONS]
        front = gateway(world, origin, allow, filters=filters)
        for before, after in SIZES:
            file.write_bytes(random.randbytes(before))
            new = random.randbytes(after)
            peer.answer = lambda call, new=new: call.rewrite(call.message + b"Via: av\r\n", new)
            result = world.curl(front, "/put", version, "-i", "-T", file, "-H", "expect:")
            head, _, body = result.out.partition(b"\r\n\r\n")
            assert (result.code, body, origin.bodies[-1]) == (0, new, new)
            assert field(head, b"via") == field(origin.heads[-1], b"via") == b"av"
        peer.answer = lambda call: call.rewrite(call.message + b"X-New: 1\r\n")
        assert world.curl(front, "/field", version).out == b"403 Forbidden\n"
        assert_logged(front, "filter", "lacks --allow request-header:x-new")
        assert "/field" not in origin.paths()


def test_released_ends_accept_a_rewrite(world, app, peer, released):
    ours, world.build = world.build, released
    server = world.server(root=None, backend=app.url)
    world.build = ours
    allow = ["respond", "request-body", "response-body"]
    waf = world.middlebox(server, allow=allow, filters=[icap(way, peer) for way in DIRECTIONS])
    world.build = released
    peer.answer = lambda call: call.rewrite(body=call.read() + call.method.encode())
    for body in (b"small", random.randbytes(600_000)):
        result = upload(world, waf, "/", body)
        assert (result.code, result.out) == (0, body + b"REQMODRESPMOD"), result.err
        changed = {each["in"] for each in result.report["modifications"] if each["part"] == "body"}
        assert changed == set(DIRECTIONS)


def test_a_change_to_a_trailer_is_refused_and_one_of_each_reading_is_kept(world, app, peer):
    waf = guard(world, app, icap("request", peer), allow=["request-header:*", "request-body"])
    peer.answer = lambda call: call.rewrite(with_field(call.message, b"hopseal-trailer", None))
    assert send_chunked(world.proxy(waf), b"old", b"x-sum: 7\r\n") == 403
    assert "changed a trailer" in inspection(waf, "/")[2] and not app.seen

    peer.answer = lambda call: call.rewrite(call.message + b"x-read: %d\r\n" % len(call.read()))
    coded = gzip.compress(b"words")
    upload(world, waf, "/coded", coded, "-H", "Content-Encoding: gzip")
    assert app.seen[0].values("x-read") == ["5", str(len(coded))]


def send_chunked(proxy, body, trailers=b""):
    head = b"POST / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n"
    chunks = b"transfer-encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n" % (len(body), body)
    with socket.create_connection(("127.0.0.1", proxy.port), 30) as connection:
        connection.sendall(head + chunks + trailers + b"\r\n")
        return int(read_all(connection).split()[1])


def test_a_large_new_body_never_has_an_honest_writer_blamed(world, app, peer):
    """The receiver holds only 256 KiB of what is made from a message's last record."""
    rule = {"replace-body": {"in": "request", "find": "foo", "with": "bar"}}
    waf = guard(world, app, rule, icap("request", peer), allow=["request-body"])
    front = world.middlebox(waf, "front.test", ["request-body"], filters=[rule])
    beside, behind = world.proxy(waf), world.proxy(front)
    peer.answer = lambda call: call.rewrite(body=call.read() * 100)
    large = b"-" * 4000
    assert send_chunked(beside, large + b"f") == send_chunked(beside, large, b"a: 1\r\n") == 200
    assert send_chunked(behind, large) == send_chunked(behind, b"f", b"a: 1\r\n") == 200
    assert send_chunked(behind, large + b"f") == send_chunked(behind, large, b"a: 1\r\n") == 403
    assert_logged(waf, "limit", "depends on the message's last record", 2)
