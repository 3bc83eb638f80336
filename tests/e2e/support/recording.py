"""All that a daemon sends and receives over TLS 1.3, decrypted with its own key log."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.ciphers.aead import AESGCM, ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from tls_records import block, records

ENCRYPTED = 23
SUITES = {
    0x1301: (AESGCM, 16, hashes.SHA256()),
    0x1302: (AESGCM, 32, hashes.SHA384()),
    0x1303: (ChaCha20Poly1305, 32, hashes.SHA256()),
}


class Epoch:
    """The records under one traffic secret."""

    def __init__(self, suite, secret):
        cipher, key_size, digest = SUITES[suite]

        def expand(label, size):
            info = size.to_bytes(2, "big") + block(1, b"tls13 " + label) + block(1, b"")
            return HKDFExpand(digest, size, info).derive(secret)

        self.cipher = cipher(expand(b"key", key_size))
        self.nonce, self.count = int.from_bytes(expand(b"iv", 12), "big"), 0

    def open(self, record):
        nonce = (self.nonce ^ self.count).to_bytes(12, "big")
        plain = self.cipher.decrypt(nonce, record[5:], record[:5])
        self.count += 1
        return plain.rstrip(b"\0")[:-1]


def decrypt(stream, handshake, application):
    epoch = handshake
    for record in records(stream):
        if record[0] != ENCRYPTED:
            continue
        try:
            yield epoch.open(record)
        except InvalidTag:
            epoch = application
            yield epoch.open(record)


def plaintext(tap, key_log):
    """Each direction of each connection of a Tap, one after another. It skips no record."""
    lines = [line.split() for line in key_log.read_text().splitlines()]
    secrets = {(label, client): bytes.fromhex(secret) for label, client, secret in lines}
    pieces = []
    for reads in tap.history:
        streams = [b"".join(data for way, data in reads if way == each) for each in (0, 1)]
        client = streams[0][11:43].hex()
        at = 44 + streams[1][43]  # past the ServerHello's session id
        suite = int.from_bytes(streams[1][at : at + 2], "big")
        for side, stream in zip(("CLIENT", "SERVER"), streams, strict=True):
            labels = (f"{side}_HANDSHAKE_TRAFFIC_SECRET", f"{side}_TRAFFIC_SECRET_0")
            pieces += decrypt(stream, *(Epoch(suite, secrets[each, client]) for each in labels))
    return b"".join(pieces)
