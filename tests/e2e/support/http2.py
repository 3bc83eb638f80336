"""HTTP/2 frame by frame."""

import contextlib
import ssl
import struct

DATA, HEADERS, PRIORITY, RST, SETTINGS, PUSH, PING, GOAWAY, WINDOW, CONTINUATION = range(10)
END_STREAM, ACK, END_HEADERS, PADDED, WITH_PRIORITY = 1, 1, 4, 8, 32
PROTOCOL, FLOW_CONTROL, STREAM_CLOSED, FRAME_SIZE, REFUSED, CANCEL, COMPRESSION = (
    1,
    3,
    5,
    6,
    7,
    8,
    9,
)
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"


def frame(kind, stream=0, payload=b"", flags=0):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def u32(number):
    return number.to_bytes(4, "big")


def setting(name, value):
    return frame(SETTINGS, 0, struct.pack(">HI", name, value))


def block(fields):
    """HPACK literals, each under 127 bytes."""
    return b"".join(b"\0" + b"".join(bytes([len(s)]) + s.encode() for s in pair) for pair in fields)


def fields(*extra, **pseudo):
    pseudo = {"method": "GET", "scheme": "https", "authority": "origin.test", "path": "/x"} | pseudo
    return [(f":{name}", value) for name, value in pseudo.items() if value is not None] + [*extra]


def headers(pairs, stream=1, end=True):
    return frame(HEADERS, stream, block(pairs), END_HEADERS | END_STREAM * end)


def get(*extra, stream=1, **pseudo):
    return headers(fields(*extra, **pseudo), stream)


def post(*extra, stream=1):
    return headers(fields(*extra, method="POST"), stream, end=False)


def data(payload, end=True):
    return frame(DATA, 1, payload, END_STREAM * end)


class Peer:
    def __init__(self, connection):
        self.send = connection.sendall
        self.stream = connection.makefile("rb")

    def frames(self):
        with contextlib.suppress(ConnectionError, ssl.SSLError):
            while len(head := self.stream.read(9)) == 9:
                kind, flags, stream = struct.unpack(">BBI", head[3:])
                yield kind, stream, self.stream.read(int.from_bytes(head[:3], "big")), flags

    def until(self, *kinds):
        return next(found for found in self.frames() if found[0] in kinds)

    def error(self):
        """The next reset's stream and code, or 0 and the code of a GOAWAY."""
        kind, stream, payload, _ = self.until(RST, GOAWAY)
        return stream, int.from_bytes(payload[4:8] if kind == GOAWAY else payload, "big")

    def body(self, wanted=1):
        body = b""
        for kind, stream, payload, flags in self.frames():
            assert kind != GOAWAY and (kind, stream) != (RST, wanted), payload
            if stream == wanted and kind in (DATA, HEADERS):
                body += payload * (kind == DATA)
                if flags & END_STREAM:
                    return body
        raise AssertionError("the connection ended")
