"""The connecting end of a pooled connection, frame by frame, written from protocol.md. It is the
client of each of its channels, and verifies nothing."""

import hashlib
import hmac
import os
import select
import ssl
import time

from connections import client_context, handshake
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from harness import ORIGIN
from http2 import (
    ACK,
    DATA,
    END_STREAM,
    GOAWAY,
    PING,
    PREFACE,
    RST,
    SETTINGS,
    WINDOW,
    fields,
    frame,
    headers,
    setting,
    u32,
)
from pooled import ALPN
from tls_records import block, extension

WIDE, FIRST_WINDOW, FRAME_MAX = 1 << 30, 32 * 1024, 16384
OPENING = PREFACE + setting(4, WIDE) + frame(WINDOW, 0, u32(WIDE))
REPORT_SIZE = 38


def sha256(data):
    return hashlib.sha256(data).digest()


def mac(key, data):
    return hmac.digest(key, data, "sha256")


def number(data):
    return int.from_bytes(data, "big")


def cut(data, width):
    """A block's content, and what follows it."""
    end = width + number(data[:width])
    return data[width:end], data[end:]


def take_frames(pending):
    """Removes the whole frames, and yields each one's type, flags, stream and payload."""
    while len(pending) >= 9 and len(pending) >= (end := 9 + number(pending[:3])):
        whole = bytes(pending[:end])
        del pending[:end]
        yield whole[3], whole[4], number(whole[5:9]), whole[9:]


class Channel:
    def __init__(self, peer, stream):
        self.peer, self.stream, self.credit = peer, stream, FIRST_WINDOW
        self.key = X25519PrivateKey.generate()
        share = self.key.public_key().public_bytes(Encoding.Raw, PublicFormat.Raw)
        self.hello = b"\x01" + block(1, ORIGIN.encode()) + os.urandom(32) + share + b"\0"
        self.unsent = bytearray(b"\x05" + block(3, self.hello + b"\0"))
        self.received = bytearray()
        self.request_key = self.reset = None
        self.ended, self.exchanges, self.sent = False, 0, 0
        self.responses, self.finished, self.pongs = {}, set(), 0

    def _confirm(self, attestations):
        transcript, rest, bodies, middleboxes = sha256(self.hello), attestations, [], None
        while rest:
            body, rest = cut(rest, 3)
            rest = cut(rest, 2)[1]
            transcript = sha256(transcript + body)
            bodies.append(cut(body[1:], 2)[1])
            middleboxes = rest if middleboxes is None else middleboxes
        secret = self.key.exchange(X25519PublicKey.from_public_bytes(bodies[0][:32]))
        self.request_key, confirm_key = (
            mac(mac(transcript, secret), b"hopseal/1 " + use + b"\x01")
            for use in (b"request", b"confirm")
        )
        report, shared = bodies[-1][33 : 33 + REPORT_SIZE], extension(0x21, b"\x02")
        own = b"\0" + block(2, b"") + report + block(2, shared)
        confirm = block(3, middleboxes) + block(3, own) + block(2, b"")
        self.unsent += b"\x02" + block(3, confirm + mac(confirm_key, confirm)) + OPENING

    def take(self, data):
        self.received += data
        if not self.request_key:
            if len(self.received) < 4 + number(self.received[1:4]):
                return
            assert self.received[0] == 1, self.received
            attestations, rest = cut(bytes(self.received[1:]), 3)
            self.received = bytearray(rest)
            self._confirm(attestations)
        for kind, flags, stream, payload in take_frames(self.received):
            if kind == DATA:
                self.responses[stream] = self.responses.get(stream, b"") + payload
                self.finished |= {stream} if flags & END_STREAM else set()
            elif kind == SETTINGS and not flags & ACK:
                self.unsent += frame(SETTINGS, flags=ACK)
            self.pongs += kind == PING and flags == ACK

    def begin(self):
        """Opens an exchange, and returns its stream."""
        self.exchanges += 1
        head = fields(method="POST", authority="hopseal", path=f"/{self.exchanges}")
        self.unsent += headers(head, stream := 2 * self.exchanges - 1, end=False)
        return stream

    def ask(self, path):
        """Sends a whole GET, and returns its stream."""
        stream = self.begin()
        head = [(block(2, name.encode()), value.encode()) for name, value in fields(path=path)]
        payload = b"".join(name + block(2, value) for name, value in head)
        entry = b"\x01" + sha256(b"".join(name + sha256(value) for name, value in head))
        tagged = self.exchanges.to_bytes(8, "big") + bytes(8) + b"\x01\x01" + entry
        log = entry + mac(self.request_key, tagged)[:16]
        record = b"\x01\x01" + block(3, log)[:3] + block(3, payload)[:3] + log + payload
        self.unsent += frame(DATA, stream, record, END_STREAM)
        return stream

    def get(self, path):
        """The body of the response."""
        self.peer.until(lambda: self.request_key)
        stream = self.ask(path)
        self.peer.until(lambda: stream in self.finished or self.ended)
        rest, body = self.responses.get(stream, b""), b""
        while rest:
            start = 8 + number(rest[2:5])
            end = start + number(rest[5:8])
            body, rest = body + rest[start:end] * (rest[0] == 2), rest[end:]
        return body


class PooledPeer:
    """`each_turn` is called before every write, while anything is awaited."""

    def __init__(self, world, listener):
        context = client_context(world, ALPN)
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE  # it may be a middlebox
        self.connection = handshake(context, listener)
        self.connection.sendall(OPENING)
        self.channels, self.pending = {}, bytearray()
        self.each_turn = lambda: None

    def close(self):
        self.connection.close()

    def open(self):
        stream = 2 * len(self.channels) + 1
        connect = [(":method", "CONNECT"), (":authority", "hopseal:443")]
        self.connection.sendall(headers(connect, stream, end=False))
        self.channels[stream] = Channel(self, stream)
        return self.channels[stream]

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, "timed out on a pooled connection"
            self.each_turn()
            wrote = [self._write(each) for each in self.channels.values() if not each.ended]
            while select.select([self.connection], [], [], 0 if any(wrote) else 0.01)[0]:
                self._read()

    def _write(self, channel):
        size = min(len(channel.unsent), channel.credit, FRAME_MAX)
        if size:
            self.connection.sendall(frame(DATA, channel.stream, bytes(channel.unsent[:size])))
            del channel.unsent[:size]
            channel.credit -= size
            channel.sent += size
        return size

    def _read(self):
        data = self.connection.recv(1 << 16)
        assert data, "the pooled connection ended"
        self.pending += data
        for kind, flags, stream, payload in take_frames(self.pending):
            assert kind != GOAWAY or not number(payload[4:8]), payload
            channel = self.channels.get(stream)
            if kind == SETTINGS and not flags & ACK:
                self.connection.sendall(frame(SETTINGS, flags=ACK))
            elif kind == WINDOW and channel:
                channel.credit += number(payload)
            elif kind == RST:
                channel.ended, channel.reset = True, number(payload)
            elif kind == DATA:
                channel.take(payload)
                channel.ended |= bool(flags & END_STREAM)
