"""TLS records, and ClientHellos made by hand."""

import ssl

from harness import ORIGIN


def records(data):
    """The whole TLS records that `data` starts with."""
    found = []
    while len(data) >= 5 and len(data) >= (size := 5 + int.from_bytes(data[3:5], "big")):
        found.append(data[:size])
        data = data[size:]
    return found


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
