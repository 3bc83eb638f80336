"""The dissector on pooled connections: from the real programs, and made from the test vectors."""

import json
import random

import pytest
from captures import Encrypter, capture, dissected, tshark
from harness import HELLO, ORIGIN, ROOT, URL
from http2 import (
    CONTINUATION,
    DATA,
    END_HEADERS,
    END_STREAM,
    HEADERS,
    PADDED,
    PING,
    PREFACE,
    RST,
    SETTINGS,
    WITH_PRIORITY,
    frame,
    headers,
    u32,
)
from load import size
from middleboxes import stamping
from pooled import ALPN, held, pooling, warm
from tap import Tap

VECTORS = json.loads((ROOT / "docs" / "internals" / "vectors.json").read_text())
OUTPUTS = VECTORS["handshakes"]["pooled"]["outputs"]
HELLO_MESSAGE = bytes.fromhex(OUTPUTS["pooled"][0]["hello"])
ATTESTATIONS, CONFIRM = (bytes.fromhex(OUTPUTS[name]) for name in ("attestations", "confirm"))
OPENING = HELLO_MESSAGE + CONFIRM + PREFACE + frame(SETTINGS)
RECORD = b"\x02\x01\0\0\x31\0\0\x04\x01" + bytes(48) + b"ping"
PAGE = random.Random(1).randbytes(100_000)


def test_the_channels_of_real_programs(world):
    keys = world.file("keys")
    (world.www / "page").write_bytes(PAGE)
    with Tap(stamping(world, world.server())) as tap:
        near = pooling(world, tap, name="near.test", top={"keylog": keys})
        first = warm(world, near, False, True, False)
        second = world.fetch(near, "/hello.txt", f"{URL}/page")
        with held(world, near, 1, "--requests", 102, "--per-connection", 102, "--hold"):
            near.kill()
        file = capture(world, tap.history)

    for passes in ([], ["-2"]):
        [connection] = [
            node for node in dissected(world, file, keys, *passes) if node.each("channel")
        ]
        channels = connection.channels()
        assert list(channels) == [1, 3, 5] and not connection.each("_ws.malformed")
        assert not connection.problems()
        assert len({each.texts("hello.nonce")[0] for each in channels.values()}) == 3
        for channel, result in ((channels[1], first), (channels[3], second)):
            assert channel.labels("message.type") == ["hello", "attestations", "confirm"]
            assert channel.texts("hello.origin") == [ORIGIN]
            assert channel.labels("hello.suite") == [result.report["segments"][0]["cipher"]]
            server, far, *_, dialler = channel.each("attestation")
            assert server.numbers("abilities.pools") == [1] and not server.each(
                "shared.client_side"
            )
            for party, sides in ((far, [1, 0]), (dialler, [0, 1])):
                flags = party.numbers("shared.client_side") + party.numbers("shared.server_side")
                assert flags == sides
            assert {change.partition(":")[0] for change in channel.texts("change")} == {"waf.test"}
            assert b"".join(channel.octets("data")) == result.out
        assert sorted(second.out) == sorted(HELLO + PAGE)
        assert [set(each.numbers("exchange")) for each in channels.values()] == [
            {1},
            {1, 2},
            set(range(1, 103)),
        ]
    wanted = 'hopseal.channel == 3 && hopseal.hello.origin == "origin.test"'
    [line] = tshark(world, file, keys, "-Y", wanted).splitlines()
    assert " HOPSEAL " in line and f"hello for {ORIGIN}" in line


def carrying(*channels, most=16000, end=False):
    """A connection with these requests, whose frames take turns. Each gets the attestations."""
    streams = range(1, 2 * len(channels), 2)
    connect = [(":method", "CONNECT"), (":authority", "hopseal:443")]
    sent = [(1, frame(SETTINGS)), (0, PREFACE + frame(SETTINGS))]
    for stream in streams:
        sent.append((0, headers(connect, stream, False)))
        sent.append((1, headers([(":status", "200")], stream, False)))
        sent.append((1, frame(DATA, stream, ATTESTATIONS)))
    turns = [
        frame(DATA, stream, piece)
        for at in range(0, max(map(len, channels)), most)
        for stream, channel in zip(streams, channels, strict=True)
        if (piece := channel[at : at + most])
    ]
    return [*sent, (0, b"".join(turns) + frame(DATA, 1, flags=END_STREAM) * end)]


def asking(*blocks):
    return OPENING + b"".join(
        frame(HEADERS, 2 * index + 1, block, END_HEADERS) + frame(DATA, 2 * index + 1, RECORD, 1)
        for index, block in enumerate(blocks)
    )


@pytest.fixture
def encrypt(world):
    return Encrypter(world, ALPN)


def test_each_channel_has_its_own_hpack_table(world, encrypt):
    other = b"\x40\x01x\x7f\x49" + bytes(200)  # a field that only moves the indexes
    indexed = asking(b"\x44\x02/7", b"\x20\x3f\xe1\x1f" + other + b"\xbf", b"\x0f\x30\x02/8")
    bits = "011000" + "00001" + "00010" + "".join(f"{n:06b}" for n in range(25, 32)) + "00000" + "1"
    coded = b"\x40\x84\xb9\x58\xd3\x3f\x88" + int(bits, 2).to_bytes(8, "big")
    continued = frame(HEADERS, 3, b"\x01" + bytes(5) + b"\x04\x03/" + b"\0", PADDED | WITH_PRIORITY)
    continued += frame(CONTINUATION, 3, b"42", END_HEADERS) + frame(DATA, 3, RECORD, END_STREAM)
    channels = indexed, asking(coded) + continued
    connections = [encrypt(carrying(*channels)), encrypt(carrying(*channels, most=37), 500)]
    for node in dissected(world, capture(world, connections), encrypt.keys, "-J", "hopseal tcp"):
        one, three = node.channels().values()
        assert (one.numbers("exchange"), three.numbers("exchange")) == ([7, 7, 8], [1234567890, 42])
        assert one.labels("frame.type") == ["SETTINGS", *["HEADERS", "DATA"] * 3]
        assert three.numbers("frame.stream") == [0, 1, 1, 3, 3, 3]
        assert not node.problems()


def test_signals_and_each_fault_are_named(world, encrypt):
    faults = [
        ("does not start with the hello", carrying(CONFIRM)),
        ("hello may have 512 bytes, not 513", carrying(b"\x05\0\x02\x01")),
        ("may only start a channel", carrying(HELLO_MESSAGE * 2)),
        ("does not start with HTTP/2's preface", [(0, PREFACE[:-1] + b"x")]),
        ("an HPACK string needs 9 bytes", carrying(asking(b"\x04\x09/"))),
        ("an HPACK integer is too long", carrying(asking(b"\xff" * 9))),
        ("follows no HEADERS", carrying(OPENING + frame(CONTINUATION, 1))),
        ("channel ends inside a message, after 9", carrying(HELLO_MESSAGE[:9], end=True)),
        ("connection ends inside an HTTP/2 frame", [*carrying(OPENING + b"\0"), (0, b"")]),
    ]
    signals = frame(PING, 0, b"draining") + frame(RST, 1, u32(0x48530000 + 12))
    connections = [sent for _, sent in faults] + [[*carrying(OPENING), (1, signals)]]
    file = capture(world, map(encrypt, connections))
    *nodes, ended = dissected(world, file, encrypt.keys, "-J", "hopseal tcp")
    for (words, _), node in zip(faults, nodes, strict=True):
        assert len(node.problems()) == 1 and words in node.problems()[0], (words, node.problems())
    assert ended.each("draining") and ended.channels()[1].labels("reset.check") == ["limit"]
    assert "The channel was reset (limit)" in ended.texts("_ws.expert.message")


def test_no_damage_raises_an_error_in_lua(world, encrypt):
    chance = random.Random(1)

    def damaged(data):
        at = chance.randrange(len(data))
        byte = chance.choice([0, 1, 4, 5, 9, 0x3F, 0x7F, 0x80, 0xFF, data[at] ^ 1])
        return data[:at] + bytes([byte]) + data[at + 1 :]

    def connection():
        exchanges = asking(b"\x44\x82\x60\x3f", b"\xbe\x40\x01x\x01y")[len(OPENING) :]
        sent = carrying(damaged(HELLO_MESSAGE) + CONFIRM, OPENING + damaged(exchanges), end=True)
        index = chance.randrange(len(sent))
        sent[index] = (sent[index][0], damaged(sent[index][1]))
        return encrypt(sent)

    connections = [connection() for _ in range(size("HOPSEAL_DAMAGED_CAPTURES", 100))]
    shown = tshark(world, capture(world, connections), encrypt.keys, "-q", "-z", "expert")
    assert "Malformed: " in shown and "ends inside" in shown
