"""How layered streams start and end, seen by a stock client that drives each layer by hand."""

import ssl

import pytest
from connections import client_context, connect, read_all
from harness import ORIGIN
from nesting import keys_of
from origins import OK, Origin
from refusals import assert_logged


class Layer:
    """TLS over a socket or another layer. What it sends waits until it has to read."""

    def __init__(self, world, lower):
        self.lower, self.input, self.output = lower, ssl.MemoryBIO(), ssl.MemoryBIO()
        context = client_context(world)
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        self.tls = context.wrap_bio(self.input, self.output, server_hostname=ORIGIN)
        self.drive(self.tls.do_handshake)

    def drive(self, step, *arguments):
        while True:
            try:
                return step(*arguments)
            except ssl.SSLWantReadError:
                if self.output.pending:
                    self.lower.sendall(self.output.read())
                if data := self.lower.recv(65536):
                    self.input.write(data)
                else:
                    self.input.write_eof()

    def sendall(self, data):
        self.tls.write(data)

    def recv(self, size):
        """Empty only after a close_notify."""
        return self.drive(self.tls.read, size)


@pytest.fixture
def stack(world):
    """Three layers. Each one's Finished shares a TCP segment with the next one's first bytes."""
    certs = [world.ca.server(key_type=kind) for kind in ("p384", "ed25519")]
    layers = [keys_of(cert) for cert in certs]
    with Origin() as origin:
        server = world.server(root=None, backend=f"http://{origin}", layers=layers)
        with connect(server) as raw:
            built = [raw]
            for _ in range(3):
                built.append(Layer(world, built[-1]))
            yield origin, built[:0:-1]


def fetch(layer):
    layer.sendall(b"GET / HTTP/1.0\r\n\r\n")
    return read_all(layer)


def test_a_clean_end_has_a_close_notify_on_every_layer(stack):
    _, layers = stack
    assert fetch(layers[0]).endswith(OK[-6:])
    assert [layer.recv(1) for layer in layers] == [b""] * 3


def test_an_abort_has_none(world, stack):
    origin, layers = stack
    origin.script["/"] = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n4\r\nhalf\r\n"
    with pytest.raises((ssl.SSLError, ConnectionError)):
        fetch(layers[0])
    (server,) = world.listeners
    assert_logged(server, "truncated", "backend: the response was cut short")
