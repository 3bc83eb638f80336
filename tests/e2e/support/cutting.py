"""A relay that aborts every connection, each at a point that a seeded generator picks."""

import random
import selectors
import socket
import struct
from collections import Counter

# Each is named for what was crossing, and stands at the number of that flight.
STAGES = ["ClientHello", "handshake", "confirm", "body"]
BODY_BYTES = 8000  # the response has to give this much, and then stall


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


class Link:
    def __init__(self, client, daemon, chance):
        self.client, self.daemon = client, daemon
        self.stage = chance.randrange(len(STAGES))
        self.share = min(1, chance.uniform(0, 1.2))  # one flight in six is let through whole
        self.how = chance.choice(["FIN", "RST"])
        self.flight = self.body = 0

    def take(self, source, data):
        """What to pass on, and whether it is the last."""
        self.flight += (source is self.daemon) != self.flight % 2
        if STAGES[self.stage] == "body":
            self.body += len(data) if source is self.daemon and self.flight >= self.stage else 0
            return data, self.body > self.share * BODY_BYTES
        if self.flight == self.stage:
            return data[: int(len(data) * self.share)], True
        return data, False


class Cutter:
    def __init__(self, targets, seed):
        self.targets, self.chance = targets, random.Random(seed)
        self.cuts = Counter()
        self.listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self.selector = selectors.DefaultSelector()
        self.selector.register(self.listener, selectors.EVENT_READ)

    def __str__(self):
        return f"127.0.0.1:{self.listener.getsockname()[1]}"

    def close(self):
        self.selector.close()
        self.listener.close()

    def run(self, process):
        """Until the process has ended, and the daemons have closed all that got a FIN."""
        while process.poll() is None or len(self.selector.get_map()) > 1:
            for key, _ in self.selector.select(0.05):
                if key.fileobj is self.listener:
                    self._accept()
                elif key.fileobj.fileno() >= 0:
                    self._relay(key.fileobj, key.data)

    def _accept(self):
        client = self.listener.accept()[0]
        daemon = socket.create_connection(("127.0.0.1", self.chance.choice(self.targets).port))
        link = Link(client, daemon, self.chance)
        for end in (client, daemon):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.selector.register(end, selectors.EVENT_READ, link)

    def _drop(self, end):
        self.selector.unregister(end)
        reset(end)

    def _relay(self, source, link):
        try:
            data = source.recv(65536)
        except ConnectionResetError:
            data = b""
        if link.client is None:
            if not data:
                self._drop(source)
            return
        assert data, f"a connection ended before its cut at the {STAGES[link.stage]}"
        data, last = link.take(source, data)
        (link.client if source is link.daemon else link.daemon).sendall(data)
        if not last:
            return
        self.cuts[STAGES[link.stage], link.how] += 1
        self._drop(link.client)
        link.client = None
        if link.how == "FIN":
            link.daemon.shutdown(socket.SHUT_WR)
        else:
            self._drop(link.daemon)
