"""One channel of a pooled connection takes all that it can, and the others are served."""

import random
import threading
from contextlib import closing

import pytest
from connections import connect
from harness import HELLO, URL, in_background, wait_until
from http2 import CANCEL, DATA, PING, RST, SETTINGS, frame, u32
from operator_tools import Admin, edit, reload
from pooled import pooling, warm
from pooled_peer import FRAME_MAX, PooledPeer
from refusals import assert_logged
from tls_records import block
from tunnelling import Target, forward

KIB = 1024
PAGE = random.Random(1).randbytes(200 * KIB)
RESET_FOR_A_LIMIT = 0x48530000 + 12
UNKNOWN = 0xEE  # a type of frame, which is ignored


class Torrent:
    """Moves bytes between two sockets, until it is closed."""

    def __init__(self):
        self.arrived, self.over = 0, threading.Event()

    def close(self):
        self.over.set()

    def send(self, peer):
        while not self.over.is_set():
            peer.sendall(bytes(256 * KIB))

    def receive(self, peer):
        while not self.over.is_set() and (data := peer.recv(1 << 20)):
            self.arrived += len(data)

    def await_more(self, size):
        goal = self.arrived + size
        wait_until(lambda: self.arrived > goal, "the flood to go on")


@pytest.mark.parametrize("kind", ["download", "upload"])
def test_a_transfer_without_end(world, app, kind):
    (page := world.www / "page").write_bytes(PAGE)
    torrent, admin = Torrent(), Admin()
    far, near = (torrent.send, torrent.receive)[:: 1 if kind == "download" else -1]
    with Target(far) as target:
        paths = [{"prefix": "/echo", "backend": app.url}]
        waf = pooling(world, world.server(tunnels=[str(target)], paths=paths, top={"admin": admin}))
        warm(world, waf, False, True)
        accepted = admin.metrics()["accepted_connections_total"]
        with connect(forward(world, waf, target)) as peer, closing(torrent):
            in_background(near, peer)
            for request in (["/page"], ["/echo", "--data-binary", f"@{page}"]):
                torrent.await_more(4 << 20)
                assert world.fetch(waf, *request).out == PAGE
            torrent.await_more(4 << 20)
        assert admin.metrics()["accepted_connections_total"] == accepted  # all shared one


def resets(channel):
    channel.unsent += frame(RST, channel.ask("/hello.txt"), u32(CANCEL))


FLOODS = {
    "pings": lambda channel: channel.unsent.extend(frame(PING, 0, bytes(8))),
    "settings": lambda channel: channel.unsent.extend(frame(SETTINGS)),
    "unknown": lambda channel: channel.unsent.extend(frame(UNKNOWN)),
    "resets": resets,
}


class Flooder:
    """Always has more to send. When its channel is ended, it goes on in another."""

    def __init__(self, peer, more):
        self.peer, self.more, self.channels = peer, more, [peer.open()]

    def __call__(self):
        channel = self.channels[-1]
        if channel.ended:
            self.channels.append(self.peer.open())
        while channel.request_key and len(channel.unsent) < FRAME_MAX:
            self.more(channel)

    def sent(self):
        return sum(channel.sent for channel in self.channels)

    def await_more(self, size):
        goal = self.sent() + size
        self.peer.until(lambda: self.sent() > goal)


@pytest.mark.parametrize("through", ["server", "middlebox"])
def test_frames_and_resets_without_end(world, through):
    """Behind the middlebox, the channels share a second pooled connection."""
    (world.www / "page").write_bytes(PAGE)
    hop = server = world.server()
    if through == "middlebox":
        warm(world, hop := pooling(world, server), False, True)
    for kind, more in FLOODS.items():
        with closing(PooledPeer(world, hop)) as peer:
            older = peer.open()
            assert older.get("/hello.txt") == HELLO
            peer.each_turn = flooder = Flooder(peer, more)
            flooder.await_more(64 * KIB)
            assert (older.get("/page"), peer.open().get("/page")) == (PAGE, PAGE), kind
            flooder.await_more(16 * KIB)
            if kind == "resets":
                peer.until(lambda first=flooder.channels[0]: first.ended)
                assert older.get("/page") == PAGE
    pages = [line for line in server.reports() if line.get("url") == f"{URL}/page"]
    assert pages and all(line["segments"][-1].get("shared") for line in pages)


def hoard(peer):
    """A channel with 100 exchanges, each of which stops in the middle of a record."""
    channel = peer.open()
    assert channel.get("/hello.txt") == HELLO
    unfinished = b"\x01\x00" + block(3, bytes(49))[:3] + block(3, bytes(60 * KIB))[:3]
    for _ in range(100):
        stream = channel.begin()
        channel.unsent += frame(DATA, stream, unfinished) + frame(DATA, stream, bytes(15 * KIB)) * 2
    await_reading(channel, 0)
    return channel


def send_idle_frames(channel, size):
    channel.unsent += frame(UNKNOWN, 0, bytes(KIB - 9)) * (size // KIB)
    channel.peer.until(lambda: not channel.unsent or channel.ended)


def await_reading(channel, size):
    send_idle_frames(channel, size)
    pongs = channel.pongs
    channel.unsent += frame(PING, 0, bytes(8))
    channel.peer.until(lambda: channel.pongs > pongs)


def test_once_memory_is_spent_a_channel_with_over_96_kib_unread_is_cut(world):
    admin = Admin()
    server = world.server(top={"admin": admin})
    with closing(PooledPeer(world, server)) as peer:
        modest = peer.open()
        cut, kept, *others = [hoard(peer) for _ in range(3)]
        await_reading(cut, 200 * KIB)
        edit(server, limits={"memory": "4M"})
        reload(server)
        assert admin.metrics()["memory_bytes"] > 6 << 20  # still spent without one of the three

        send_idle_frames(kept, 80 * KIB)
        send_idle_frames(cut, 112 * KIB)
        peer.until(lambda: cut.ended)
        assert cut.reset == RESET_FOR_A_LIMIT
        assert modest.get("/hello.txt") == HELLO
        assert not any(channel.ended for channel in (kept, *others))
        assert_logged(server, "limit", "too much data is buffered for this channel")
