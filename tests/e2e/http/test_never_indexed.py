"""A field that arrives never indexed stays so (RFC 7541 section 7.1.3)."""

import contextlib

import pytest
from harness import World
from hpack_blocks import Decoder, Http2Origin, never_indexed, read_response
from http2 import END_HEADERS, END_STREAM, HEADERS, Peer, block, fields, frame
from ways import Ways


@pytest.fixture(scope="module")
def ways(tmp_path_factory, authority):
    folder = tmp_path_factory.mktemp("indexed")
    with Http2Origin() as origin, contextlib.closing(World(folder, authority)) as world:
        ways = Ways(world, origin, None)
        ways.started["origin"] = origin
        yield ways


def exchange(ways, way, sent, answered):
    """The names that were never indexed at the origin, and at the client."""
    origin, decoder = ways.plain, Decoder()
    origin.never_indexed.clear()
    head = block([(":status", "200")]) + answered
    origin.answer = lambda stream: frame(HEADERS, stream, head, END_HEADERS | END_STREAM)
    with ways.connect(f"{way} origin", "h2") as connection:
        peer = Peer(connection).greet()
        with peer.stream:
            peer.send(frame(HEADERS, 1, block(fields()) + sent, END_HEADERS | END_STREAM))
            assert read_response(peer, decoder)[0][0][0] == (":status", "200")
    return origin.never_indexed, decoder.never_indexed


@pytest.mark.parametrize(
    "way", ["server", "reverse server", "proxy middlebox server", "gateway server"]
)
def test_the_mark_goes_on_both_ways(ways, way):
    sent = never_indexed([("x-api-key", "1")]) + block([("x-plain", "2")])
    answered = never_indexed([("x-token", "3")]) + block([("x-plain", "4")])
    assert exchange(ways, way, sent, answered) == ({"x-api-key"}, {"x-token"})


@pytest.mark.parametrize("way", ["server", "proxy old-middlebox server"])
def test_credentials_are_never_indexed_even_where_a_mark_is_lost(ways, way):
    credentials = [("authorization", "Basic YTpi"), ("cookie", "id=1")]
    sent = block(credentials) + never_indexed([("x-api-key", "1")])
    at_origin, at_client = exchange(
        ways, way, sent, block([("set-cookie", "id=2; Secure; HttpOnly")])
    )
    assert at_origin >= {"authorization", "cookie"} and at_client == {"set-cookie"}


@pytest.mark.parametrize("encode", [block, never_indexed])
def test_a_sealed_field_has_the_mark_however_it_came(ways, encode):
    """The marks cross a channel in the clear, so they must not depend on a sealed field."""
    if "sealing origin" not in ways.started:
        seal = ["request-header:x-api-key", "response-header:x-token"]
        backend = f"h2c://{ways.plain}"
        ways.started["sealing origin"] = ways.world.server(root=None, backend=backend, seal=seal)
    sent = encode([("x-api-key", "1")]) + block([("x-plain", "2")])
    answered = encode([("x-token", "3")]) + block([("x-plain", "4")])
    assert exchange(ways, "gateway sealing", sent, answered) == ({"x-api-key"}, {"x-token"})
