"""A middlebox with every permission does its work, and all that it holds is searched for secrets.
Each test also runs without `seal`, where the same search has to find them."""

import asyncio
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import websockets
from firewall import CORE_RULE_SET, modsecurity, rule_file, rule_ids
from harness import free_port
from icap_peer import IcapPeer, icap
from inspectors import asking, inspections, lines_for, running_scanner, upload
from operator_tools import Admin
from recording import plaintext
from sealed import ALL, COOKIE, FORM, LOGIN, PAGE, SET_COOKIE, assert_logged_in, readable, sealing
from tap import Tap

EVERY_PERMISSION = [
    *("request-header:*", "request-header::path", "request-header::method", "request-body"),
    *("response-header:*", "response-header::status", "response-body", "respond", "gateway"),
]
with_and_without_seals = pytest.mark.parametrize("seal", [ALL, []], ids=["sealed", "control"])


class Recorder(ExitStack):
    """The middlebox, between two taps. Clients go to `entry`."""

    def __init__(self, world, server, *filters):
        super().__init__()
        self.keys, self.admin, self.spool = world.file("keys"), Admin(), world.file("spool")
        self.spool.mkdir()
        self.onward = self.enter_context(Tap(server))
        top = {"keylog": self.keys, "admin": self.admin, "spool": {"folder": self.spool}}
        keys = {"filters": list(filters), "sealed": "accept", "top": top}
        self.box = world.middlebox(self.onward, allow=EVERY_PERMISSION, **keys)
        self.entry = self.enter_context(Tap(self.box))

    def segments(self):
        return [plaintext(tap, self.keys) for tap in (self.entry, self.onward)]

    def spooled(self):
        """The files have no names, so they are read by way of its descriptors."""
        held = b""
        for link in Path(f"/proc/{self.box.process.pid}/fd").iterdir():
            with suppress(FileNotFoundError):
                if link.readlink().is_relative_to(self.spool):
                    held += link.read_bytes()
        return held


@with_and_without_seals
def test_a_firewall_does_its_work_and_holds_no_secret(world, app, seal):
    audit_log = world.file("audit.log")
    auditing = f"SecAuditEngine On\nSecAuditLogParts ABCEFHZ\nSecAuditLog {audit_log}\n"
    rules = modsecurity(*CORE_RULE_SET, rule_file(world, auditing), unreadable="pass")
    server = sealing(world, app, seal)
    fields = [("set-cookie", SET_COOKIE), ("content-type", "text/plain")]
    app.answer = lambda handler, _: handler.reply(200, PAGE, fields)
    with running_scanner() as scanner, IcapPeer() as peer:
        filters = [{"block": {"path": "/admin/*"}}, rules]
        for direction in ("request", "response"):
            filters.append(asking(scanner, direction, unreadable="pass"))
            filters.append(icap(direction, peer, unreadable="pass"))
        with Recorder(world, server, *filters) as recorder:
            attack = "/login?user=%27%20or%201%3D1--"
            refused = [world.fetch(recorder.entry, path, *LOGIN) for path in ("/admin/x", attack)]
            login = world.fetch(recorder.entry, "/login", *LOGIN)
            lines_for(recorder.box, "/login")
            metrics = recorder.admin.get("/metrics")[1]
            recorder.box.stop()
            near, far = recorder.segments()

    for result in refused:
        assert (result.report["status"], result.report["source"]) == (403, "waf.test")
    assert "942100" in rule_ids(inspections(recorder.box, attack))
    assert (login.out, rule_ids(inspections(recorder.box, "/login"))) == (PAGE, [])
    (seen,) = app.seen
    assert_logged_in(seen)

    places = {
        "the client's segment": near,
        "the server's segment": far,
        "the rules' audit log": audit_log.read_bytes().replace(rb"\x0a", b"\n"),
        "ask": b"".join(str(seen.fields).encode() + seen.body for seen in scanner.seen),
        "icap": b"".join(c.head + c.request + c.response + (c.body or b"") for c in peer.calls),
    }
    for place, held in places.items():
        assert b"/login" in held, place
        assert readable(held) == set(ALL) - set(seal), place
    said = recorder.box.output.read_text() + metrics + "".join(result.err for result in refused)
    assert "modsecurity" in metrics
    assert readable(said.encode()) == set()


@with_and_without_seals
def test_the_spool_holds_no_secret(world, app, seal):
    form, spooled = FORM * 20_000, []
    with running_scanner() as scanner:
        server = sealing(world, app, seal)
        with Recorder(world, server, asking(scanner, unreadable="pass")) as recorder:
            scanner.answer = lambda handler, _: (
                spooled.append(recorder.spooled()),
                handler.reply(),
            )
            assert upload(world, recorder.entry, form).out == PAGE
    assert app.seen[0].body == form
    assert [FORM in held for held in spooled] == [not seal]


def holds_masked(held, message):
    """A WebSocket client sends a key, and then its message under that."""
    return any(
        all(held[at + 4 + i] ^ held[at + i % 4] == byte for i, byte in enumerate(message))
        for at in range(len(held) - len(message) - 3)
    )


@with_and_without_seals
def test_a_websocket_is_judged_by_its_head_and_keeps_its_messages(world, seal):
    question, answer, cookies = b"what is my balance, please?", b"it is 31337 crowns", []
    port = free_port()
    server = world.server(root=None, backend=f"http://127.0.0.1:{port}", seal=seal)

    async def serve(peer):
        cookies.append(peer.request_headers["cookie"])
        await peer.send(answer if await peer.recv() == question else b"?")

    async def talk(proxy):
        options = {"compression": None, "extra_headers": {"cookie": COOKIE}}
        async with websockets.serve(serve, "127.0.0.1", port):
            async with websockets.connect(f"ws://{proxy}/chat", **options) as peer:
                await peer.send(question)
                assert await peer.recv() == answer
            with pytest.raises(websockets.InvalidHandshake, match="403"):
                await websockets.connect(f"ws://{proxy}/chat?q=%3Cscript%3E", **options)

    with Recorder(world, server, modsecurity(*CORE_RULE_SET, unreadable="pass")) as recorder:
        asyncio.run(asyncio.wait_for(talk(world.proxy(recorder.entry)), 60))
        segments = recorder.segments()
    assert cookies == [COOKIE]
    for held in segments:
        assert b"/chat" in held
        found = [holds_masked(held, question), answer in held, COOKIE.encode() in held]
        assert found == [not seal] * 3
