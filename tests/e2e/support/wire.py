"""Raw TCP for tests: a tap that watches and holds a link, and ClientHellos made by hand."""

import socket
import ssl
import threading

from harness import ORIGIN


def records(data):
    """The whole TLS records that `data` starts with."""
    found = []
    while len(data) >= 5 and len(data) >= (size := 5 + int.from_bytes(data[3:5], "big")):
        found.append(data[:size])
        data = data[size:]
    return found


class Tap:
    """Relays one port to another. `seen[0]` is what went toward the server, `seen[1]` what came
    back. `limit[i]`, if set, is how many TLS records may pass that way for now."""

    def __init__(self, target, limit=(None, None)):
        self.target = target.port
        self.seen = [b"", b""]
        self.limit = list(limit)
        self.connections = 0
        self.changed = threading.Condition()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.sockets = [self.listener]
        threading.Thread(target=self._accept, daemon=True).start()

    def __str__(self):
        return f"127.0.0.1:{self.port}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.allow(0, None)
        self.allow(1, None)
        for each in self.sockets:
            shut(each, socket.SHUT_RDWR)
            each.close()

    def allow(self, way, count):
        with self.changed:
            self.limit[way] = count
            self.changed.notify_all()

    def _accept(self):
        while True:
            try:
                near = self.listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", self.target))
            except OSError:
                return
            self.connections += 1
            self.sockets += [near, far]
            for way, source, sink in ((0, near, far), (1, far, near)):
                link = {"data": b"", "ended": False}
                for work, end in ((self._read, source), (self._write, sink)):
                    threading.Thread(target=work, args=(way, end, link), daemon=True).start()

    def _read(self, way, source, link):
        while not link["ended"]:
            try:
                data = source.recv(65536)
            except OSError:
                data = b""
            with self.changed:
                self.seen[way] += data
                link["data"] += data
                link["ended"] = not data
                self.changed.notify_all()

    def _write(self, way, sink, link):
        sent = 0
        while True:
            with self.changed:
                data = link["data"]
                if self.limit[way] is not None:
                    data = b"".join(records(data)[: self.limit[way]])
                if len(data) <= sent:
                    if link["ended"] and sent == len(link["data"]):
                        return shut(sink, socket.SHUT_WR)
                    self.changed.wait()
                    continue
            try:
                sink.sendall(data[sent:])
            except OSError:
                return None
            sent = len(data)


def shut(connection, how):
    try:
        connection.shutdown(how)
    except OSError:
        pass


def block(width, data):
    return len(data).to_bytes(width, "big") + data


def extension(number, data):
    return number.to_bytes(2, "big") + block(2, data)


def stock_client_hello(name=ORIGIN, alpn=("http/1.1",), extra=b""):
    """The handshake message that Python's TLS would send, with `extra` extensions first."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    context.set_alpn_protocols(list(alpn))
    outgoing = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), outgoing, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        pass
    body = outgoing.read()[9:]
    at = 34
    for width in (1, 2, 1):
        at += width + int.from_bytes(body[at : at + width], "big")
    return b"\x01" + block(3, body[:at] + block(2, extra + body[at + 2 :]))


def in_records(message, size=16384):
    pieces = (message[at : at + size] for at in range(0, len(message), size))
    return b"".join(b"\x16\x03\x01" + block(2, piece) for piece in pieces)


def read_all(connection):
    data = b""
    while more := connection.recv(65536):
        data += more
    return data


def connect(listener):
    return socket.create_connection(("127.0.0.1", listener.port), timeout=30)
