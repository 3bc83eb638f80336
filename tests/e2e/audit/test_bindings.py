"""Each binding that the attestations hold, computed again from a key log and the wire."""

import hashlib
import hmac

from captures import capture, dissected
from harness import ORIGIN
from pooled import pooling, warm
from tap import Tap
from tls_records import block

LABEL = b"EXPERIMENTAL hopseal/1 binding"


def export(secret, context):
    """RFC 8446, section 7.5. A secret is as long as its suite's hash."""
    name = {32: "sha256", 48: "sha384"}[len(secret)]

    def expand(key, label, data, size):
        info = size.to_bytes(2, "big") + block(1, b"tls13 " + label)
        return hmac.digest(key, info + block(1, hashlib.new(name, data).digest()) + b"\1", name)[
            :size
        ]

    return expand(expand(secret, LABEL, b"", len(secret)), b"exporter", context, 32)


def hello_in(node):
    [nonce], [share] = node.octets("hello.nonce"), node.octets("hello.share")
    return b"\x01" + block(1, ORIGIN.encode()) + nonce + share + b"\0"


def test_ordinary_and_pooled_bindings_come_from_the_exporter(world):
    keys = world.file("keys")
    with Tap(world.server()) as tap:
        waf = pooling(world, tap, top={"keylog": keys})
        for _ in range(2):
            warm(world, waf, False, True)
        waf.stop()
        connections = dissected(world, capture(world, tap.history), keys)
    lines = [line.split() for line in keys.read_text().splitlines()]
    secrets = {line[1]: bytes.fromhex(line[2]) for line in lines if line[0] == "EXPORTER_SECRET"}

    pooled = []
    for connection in connections:
        secret = secrets[connection.octets("tls.handshake.random")[0].hex()]
        channels = connection.channels()
        for stream, node in (channels or {None: connection}).items():
            context = b""
            if stream:
                context = hashlib.sha256(hello_in(node)).digest() + stream.to_bytes(4, "big")
            # The server's own attestation, and the middlebox's, which confirm brings to it.
            server, middlebox = (
                each.octets("segment.binding") for each in node.each("attestation")
            )
            assert server[0] == middlebox[1] == export(secret, context)
        pooled += channels
    assert pooled == [1, 3] and len(connections) > 1
