"""The side that accepts a pooled connection, with a peer that writes each frame itself."""

import hashlib
import os
import signal
import ssl
from contextlib import contextmanager

import pytest
from connections import client_context, connect, handshake
from cryptography.hazmat.primitives.hashes import SHA256, SHA384
from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand
from harness import ORIGIN
from http2 import DATA, GOAWAY, PREFACE, RST, SETTINGS, Peer, frame, get, headers, u32
from nesting import inside
from operator_tools import Admin, edit, reload
from pooled import ALPN
from renewals import live, logging

ATTESTATIONS, NOTICE, HELLO_MESSAGE = 1, 3, 5
ALERT = b"\x15"


def hello(origin=ORIGIN):
    return bytes([1, len(origin)]) + origin.encode() + os.urandom(64) + b"\0"


def hello_message(greeting):
    """With an empty trail."""
    return bytes([HELLO_MESSAGE]) + u32(len(greeting) + 1)[1:] + greeting + b"\0"


def block(data, size):
    length = int.from_bytes(data[:size], "big")
    return data[size : size + length], data[size + length :]


class Dialler(Peer):
    def __init__(self, connection):
        super().__init__(connection)
        self.connection, self.last = connection, -1
        self.send(PREFACE + frame(SETTINGS))

    def open(self):
        self.last += 2
        self.send(
            headers([(":method", "CONNECT"), (":authority", "hopseal:443")], self.last, False)
        )

    def fill(self, data):
        for start in range(0, len(data), 16384):
            self.send(frame(DATA, self.last, data[start : start + 16384]))

    def message(self):
        """The type and the body of the first message on the latest stream."""
        data = b""
        for kind, stream, payload, _ in self.frames():
            data += payload * ((kind, stream) == (DATA, self.last))
            if len(data) >= 4 + int.from_bytes(data[1:4], "big"):
                return data[0], block(data[1:], 3)[0]
            assert (kind, stream) != (RST, self.last)
        raise AssertionError("the connection ended")

    def say(self, greeting=None):
        self.fill(hello_message(greeting or hello()))
        return self.message()

    def attested(self, greeting=None):
        """The leaf and the binding in the first attestation, on the latest stream."""
        kind, body = self.say(greeting)
        assert kind == ATTESTATIONS, body
        chain, rest = block(block(body, 3)[0][1:], 2)
        return block(chain, 2)[0], rest[39:71]

    def channel(self, greeting=None):
        self.open()
        return self.attested(greeting)

    def refusal(self, greeting=None):
        self.open()
        kind, body = self.say(greeting)
        assert kind == NOTICE
        return body.decode(errors="replace")


def context_for(world):
    context = client_context(world, ALPN)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


@contextmanager
def dialled(world, daemon, context=None, **options):
    with handshake(context or context_for(world), daemon, **options) as connection:
        yield Dialler(connection)


def exported(secret, context):
    """RFC 8446, section 7.5."""
    algorithm = {32: SHA256, 48: SHA384}[len(secret)]()

    def expand(key, label, data, size):
        label, digest = b"tls13 " + label, hashlib.new(algorithm.name, data).digest()
        info = size.to_bytes(2, "big") + bytes([len(label)]) + label + bytes([len(digest)]) + digest
        return HKDFExpand(algorithm, size, info).derive(key)

    derived = expand(secret, b"EXPERIMENTAL hopseal/1 binding", b"", len(secret))
    return expand(derived, b"exporter", context, 32)


def test_a_binding_is_the_exporter_for_the_hello_and_the_stream(world):
    context, repeated = context_for(world), hello()
    context.keylog_filename = keys = world.file("keys")
    with dialled(world, world.server(), context) as peer:
        bindings = [peer.channel(repeated)[1] for _ in range(2)]
    secret = bytes.fromhex(keys.read_text().split("EXPORTER_SECRET")[1].split()[1])
    digest = hashlib.sha256(repeated).digest()
    assert bindings == [exported(secret, digest + u32(stream)) for stream in (1, 3)]


@pytest.mark.parametrize("name, other", [(ORIGIN, "other.test"), (None, "127.0.0.1")])
def test_a_hello_for_another_origin_is_refused(world, name, other):
    cert = world.ca.server(ORIGIN, other)
    with dialled(world, world.server(names=["*"], cert=cert), name=name) as peer:
        assert "but the SNI is" in peer.refusal(hello(other))


def test_a_stream_that_is_no_channel_harms_no_other(world):
    with dialled(world, world.server()) as peer:
        peer.last = 1
        peer.send(get())
        assert peer.until(RST, DATA, GOAWAY)[:2] == (RST, 1)
        for start, words in [(b"\2\0\0\0", "the hello"), (b"\5\0\2\1", "512")]:
            peer.open()
            peer.send(frame(DATA, peer.last, start))
            kind, body = peer.message()
            assert kind == NOTICE and words.encode() in body, body
        assert peer.channel()


def test_tls_1_2_carries_no_channel(world):
    context = context_for(world)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
    server = world.server()
    with handshake(context, server) as connection:
        assert not next(Peer(connection).frames(), None)
    assert "on TLS 1.3" in server.reports()[0]["error"]["message"]


def test_no_ticket_is_given(world):
    with dialled(world, world.server()) as peer:
        peer.channel()
        assert not peer.connection.session.has_ticket


def test_unconfirmed_counts_each_channel(world):
    with dialled(world, world.server(top={"limits": {"unconfirmed": 2}})) as peer:
        peer.channel()
        peer.channel()
        assert "limits: unconfirmed" in peer.refusal()


def test_each_channel_has_the_time_of_a_handshake(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "timeouts": {"handshake": "1s"}})
    with dialled(world, server) as peer:
        peer.channel()
        peer.open()
        kind, body = peer.message()
        assert kind == NOTICE and b"took too long" in body
        admin.expect("connections", 1)
        assert peer.channel()


def test_places_are_given_back_when_a_connection_breaks_under_its_channels(world):
    admin = Admin()
    server = world.server(top={"admin": admin, "limits": {"per-ip": 3}})
    for _ in range(2):
        with dialled(world, server) as peer:
            for _ in range(3):
                peer.channel()
            admin.expect("connections", 3)
            peer.stream.close()
        admin.expect("connections", 0)


def test_a_middlebox_takes_none_for_an_origin_that_it_may_not_serve(world):
    waf = world.middlebox(world.server(), names=["*"])
    with pytest.raises(ssl.SSLError, match="ACCESS_DENIED"):
        handshake(context_for(world), waf, "other.test")


def test_stock_clients_passthrough_does_not_pass_it(world):
    waf = world.middlebox(world.server(), stock_clients="passthrough")
    with dialled(world, waf) as peer:
        assert b"waf.test" in peer.connection.getpeercert(True)


def test_the_name_is_not_taken_from_a_longer_list(world):
    """A route with stock-clients: passthrough lets such a list by."""
    context = context_for(world)
    context.set_alpn_protocols([ALPN, "h2"])
    with handshake(context, world.server()) as connection:
        assert connection.selected_alpn_protocol() == "h2"


def test_none_is_taken_inside_an_outer_layer(world):
    route = inside(world, "waf.test", world.server(), mode="terminate")
    cert = world.ca.middlebox()
    waf = world.middlebox(
        None, cert=cert, top={"routes": [{"names": ["waf.test"], "mode": "peel"}, route]}
    )
    first = ssl.MemoryBIO()
    with pytest.raises(ssl.SSLWantReadError):
        context_for(world).wrap_bio(ssl.MemoryBIO(), first, server_hostname=ORIGIN).do_handshake()
    outer = context_for(world)
    outer.set_alpn_protocols([])
    with handshake(outer, waf, "waf.test") as layer:
        layer.sendall(first.read())
        assert layer.recv(1) == ALERT
    assert "nothing is pooled" in waf.reports()[0]["error"]["message"]


def test_a_channel_is_attested_with_the_key_that_its_connection_showed(world):
    cert = live(world, world.ca.server())
    server = world.server(cert=cert)
    with dialled(world, server) as peer:
        peer.open()
        with logging(server, "reloaded"):
            live(world, world.ca.server(key_type="p384"), cert)
        assert peer.attested()[0] == peer.connection.getpeercert(True)


@pytest.mark.parametrize(
    "keys, words",
    [
        ({"mode": "passthrough"}, "no longer terminates"),
        ({"from": ["192.0.2.0/24"]}, "not open to this address"),
        ({"client_tls": {"max": "1.2"}}, "1.3"),
    ],
)
def test_a_channel_meets_the_configuration_in_force(world, keys, words):
    """The connection is accepted before the reload, and so is served under the old one."""
    admin, server = Admin(), world.server()
    waf = world.middlebox(server, top={"admin": admin})
    admin.expect("connections", 0)
    with connect(waf) as plain:
        admin.expect("connections", 1)
        edit(waf, routes=[world.route(server, **keys)])
        reload(waf)
        with context_for(world).wrap_socket(plain, server_hostname=ORIGIN) as connection:
            assert words in Dialler(connection).refusal()


def test_a_channel_outlasts_its_connection_and_the_key_that_this_showed(world):
    admin, server, other = Admin(), world.server(), world.ca.middlebox(key_type="p384")
    waf = world.middlebox(server, top={"admin": admin})
    admin.expect("connections", 0)
    server.process.send_signal(signal.SIGSTOP)
    try:
        with connect(waf) as plain:
            admin.expect("connections", 1)
            edit(waf, cert=other.pem, key=other.key)
            reload(waf)
            with context_for(world).wrap_socket(plain, server_hostname=ORIGIN) as connection:
                peer = Dialler(connection)
                peer.open()
                peer.fill(hello_message(hello()))
                admin.expect("unconfirmed_channels", 1)
                peer.stream.close()
        admin.expect("connections", 0)
    finally:
        server.process.send_signal(signal.SIGCONT)
    assert waf.reports()[0]["error"]["check"] == "connection"


def test_a_spent_budget_refuses_new_channels(world):
    """Each channel holds most of a long confirm."""
    server = world.server(top={"limits": {"memory": "4M"}})
    with dialled(world, server) as peer:
        for _ in range(200):
            peer.open()
            kind, body = peer.say()
            if kind == NOTICE:
                break
            peer.fill(b"\2\4\0\0" + bytes(32_000))
        assert b"for a new connection (limits: memory)" in body
