"""Plain sockets and Python's TLS, as a stock peer uses them."""

import contextlib
import http.client
import socket
import ssl
import struct

from harness import ORIGIN


def connect(listener, source=None, timeout=30):
    return socket.create_connection(("127.0.0.1", listener.port), timeout, source and (source, 0))


@contextlib.contextmanager
def deaf_address():
    """An address at which a connect gets no answer, because the listener's backlog is full."""
    with socket.create_server(("127.0.0.1", 0), backlog=0) as listener:
        with socket.create_connection(listener.getsockname()):
            yield "{}:{}".format(*listener.getsockname())


def client_context(world, alpn="http/1.1"):
    context = ssl.create_default_context(cafile=world.ca.pem)
    if alpn:
        context.set_alpn_protocols([alpn])
    return context


def as_stock(world, cert):
    """The context of a stock client that shows this certificate."""
    context = client_context(world)
    context.load_cert_chain(cert.pem, cert.key)
    return context


def server_context(cert):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(cert.pem, cert.key)
    return context


def handshake(context, listener, name=ORIGIN, first=b"", source=None, **options):
    """A TLS connection, after the bytes `first`."""
    plain = connect(listener, source)
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    plain.sendall(first)
    return context.wrap_socket(plain, server_hostname=name, **options)


def connect_tls(world, listener, alpn="http/1.1", **options):
    return handshake(client_context(world, alpn), listener, **options)


def http1_get(connection, path="/hello.txt", fields=""):
    connection.sendall(f"GET {path} HTTP/1.1\r\nHost: {ORIGIN}\r\n{fields}\r\n".encode())
    response = http.client.HTTPResponse(connection)
    response.begin()
    return response.status, response.read()


def read_all(peer):
    return b"".join(iter(lambda: peer.recv(1 << 20), b""))


def read_to_end(connection):
    """All that arrives, however the connection ends; but it has to end."""
    received = b""
    with contextlib.suppress(ConnectionError, ssl.SSLError):
        while more := connection.recv(65536):
            received += more
    return received


def answer_to(listener, data):
    with connect(listener) as connection:
        connection.sendall(data)
        return read_all(connection)


def reset(peer):
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()
