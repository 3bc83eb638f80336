"""What the programs that tests run under the socket library start with."""

import ctypes
import errno
import socket

IPPROTO_TLS, TCP_UPGRADE_TLS = 205, 33
REMOTE_HOSTNAME, HOSTNAME, TRUSTED, CHAIN, KEY, ALPN, TTL, DISABLE, IDENTITY = range(85, 94)
PEER_CHAIN, REPORT = 95, 200


def tls(*options, family=socket.AF_INET):
    """A TLS socket. `options` alternate between an option and its value."""
    sock = socket.socket(family, socket.SOCK_STREAM, IPPROTO_TLS)
    for option, value in zip(options[::2], options[1::2], strict=True):
        put(sock, option, value)
    return sock


def put(sock, option, value):
    sock.setsockopt(IPPROTO_TLS, option, value.encode() if isinstance(value, str) else value)


def get(sock, option):
    """Python's own getsockopt() takes at most 1024 bytes."""
    text, libc = ctypes.create_string_buffer(1 << 16), ctypes.CDLL(None, use_errno=True)
    size = ctypes.c_uint(len(text))
    if libc.getsockopt(sock.fileno(), IPPROTO_TLS, option, text, ctypes.byref(size)) < 0:
        raise OSError(ctypes.get_errno(), "getsockopt")
    assert size.value == len(text.value) + 1
    return text.value.decode()


def dial(port, *options, name="origin.test"):
    sock = tls(REMOTE_HOSTNAME, name, *options)
    sock.connect(("127.0.0.1", port))
    return sock


def serve(*options):
    """A listener, and its port."""
    sock = tls(*options)
    sock.bind(("127.0.0.1", 0))
    sock.listen()
    return sock, sock.getsockname()[1]


def drain(sock):
    return b"".join(iter(lambda: sock.recv(1 << 20), b""))


def fetch(sock, path="/hello.txt"):
    sock.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
    return drain(sock).partition(b"\r\n\r\n")[2].decode()


def failure(function, *arguments, **keywords):
    """The name of the errno value that the call fails with."""
    try:
        function(*arguments, **keywords)
    except OSError as error:
        return errno.errorcode[error.errno]
    return None
