"""Capture files made without capturing, and what tshark makes of them with the dissector.

A connection is a list of (way, bytes), as in a Tap's `history`: way 0 is toward the server, and no
bytes is a FIN."""

import functools
import os
import re
import ssl
import struct
from xml.etree import ElementTree

import pytest
from harness import ORIGIN, ROOT, run

DISSECTOR = ROOT / "packaging" / "wireshark" / "hopseal.lua"
FIRST_PORT = 40000
FIN, SYN, ACK = 0x01, 0x02, 0x10
LINKTYPE_RAW = 101


def packets(connection, port, start, segment_size):
    ends, sent = (port, 8443), [start, start]

    def packet(way, flags, data=b""):
        tcp = struct.pack(
            ">HHIIBBHI", ends[way], ends[1 - way], sent[way], sent[1 - way], 0x50, flags, 65535, 0
        )
        sent[way] += len(data) + bool(flags & (SYN | FIN))
        loopback = bytes([127, 0, 0, 1])
        ip = struct.pack(">HHIBBH", 0x4500, 40 + len(data), 0, 64, 6, 0) + loopback * 2
        return ip + tcp + data

    yield packet(0, SYN)
    yield packet(1, SYN | ACK)
    for way, data in connection:
        if not data:
            yield packet(way, FIN | ACK)
        for at in range(0, len(data), segment_size):
            yield packet(way, ACK, data[at : at + segment_size])


def capture(world, connections, segment_size=1448, one_port=False):
    """A pcap file in which they follow each other."""
    path = world.file("capture.pcap")
    with path.open("wb") as file:
        file.write(struct.pack("<IHHQII", 0xA1B2C3D4, 2, 4, 0, 65535, LINKTYPE_RAW))
        for index, connection in enumerate(connections):
            port = FIRST_PORT + (0 if one_port else index)
            for packet in packets(connection, port, index % 1024 << 20, segment_size):
                file.write(struct.pack("<IIII", index, 0, len(packet), len(packet)) + packet)
    return path


class Encrypter:
    """Puts any bytes inside real TLS under an ALPN name, and logs the secrets to `keys`."""

    def __init__(self, world, alpn="hopseal/1"):
        self.keys, cert = world.file("keys"), world.ca.server()
        self.client = ssl.create_default_context(cafile=world.ca.pem)
        self.client.keylog_filename = self.keys
        self.server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.server.load_cert_chain(cert.pem, cert.key)
        self.server.num_tickets = 0
        for context in (self.client, self.server):
            context.set_alpn_protocols([alpn])

    def __call__(self, connection, record_size=16384):
        inward, outward = ([ssl.MemoryBIO(), ssl.MemoryBIO()] for _ in range(2))
        ends = [
            self.client.wrap_bio(inward[0], outward[0], server_hostname=ORIGIN),
            self.server.wrap_bio(inward[1], outward[1], server_side=True),
        ]
        wire = []
        for way in (0, 1, 0):
            try:
                ends[way].do_handshake()
            except ssl.SSLWantReadError:
                pass
            wire.append((way, outward[way].read()))
            inward[1 - way].write(wire[-1][1])
        ends[1].do_handshake()
        for way, data in connection:
            for at in range(0, len(data), record_size):
                ends[way].write(data[at : at + record_size])
            wire.append((way, outward[way].read()))
        return wire


@functools.cache
def tshark_version():
    return tuple(map(int, re.search(rb"(\d+)\.(\d+)", run("tshark", "-v").stdout).groups()))


def tshark(world, path, keys, *arguments):
    """Its output. It sees neither the developer's preferences nor an installed dissector."""
    if os.geteuid() == 0 and tshark_version() > (4, 0):
        pytest.skip("this tshark loads no script for root")
    folders = dict.fromkeys(["HOME", "XDG_CONFIG_HOME", "WIRESHARK_PLUGIN_DIR"], str(world.folder))
    command = ["tshark", "-n", "-X", f"lua_script:{DISSECTOR}", "-o", f"tls.keylog_file:{keys}"]
    done = run(*command, "-r", path, *arguments, text=True, env={**os.environ, **folders})
    assert done.returncode == 0 and "Lua" not in done.stderr, done.stderr
    assert "Lua Error" not in done.stdout, done.stdout.partition("Lua Error")[2][:500]
    assert "Dissector bug" not in done.stdout, done.stdout.partition("Dissector bug")[2][:500]
    return done.stdout


class Node:
    """Part of the tree. Names are filter names, without `hopseal.`."""

    def __init__(self, elements):
        self.elements = elements

    def _find(self, name):
        names = (name, f"hopseal.{name}")
        return [each for top in self.elements for each in top.iter() if each.get("name") in names]

    def each(self, name):
        return [Node([each]) for each in self._find(name)]

    def texts(self, name):
        return [each.get("show") for each in self._find(name)]

    def numbers(self, name):
        return [int({"True": "1", "False": "0"}.get(text, text), 0) for text in self.texts(name)]

    def octets(self, name):
        return [bytes.fromhex(each.get("value")) for each in self._find(name)]

    def labels(self, name):
        """What is shown for a number, such as `HEAD` for `Type: HEAD (1)`."""
        shown = [each.get("showname") for each in self._find(name)]
        return [text.partition(": ")[2].partition(" (")[0] for text in shown]

    def channels(self):
        """Of a pooled connection, by stream."""
        found = {}
        for each in self._find("channel"):
            found.setdefault(int(each.get("show")), []).append(each)
        return {stream: Node(elements) for stream, elements in found.items()}

    def problems(self):
        found = self.each("_ws.expert")
        ours = [each for each in found if each.each("malformed") or each.each("truncated")]
        return [text for each in ours for text in each.texts("_ws.expert.message")]


def dissected(world, path, keys, *arguments):
    """A Node for each connection."""
    streams = {}
    for packet in ElementTree.fromstring(tshark(world, path, keys, "-T", "pdml", *arguments)):
        streams.setdefault(Node([packet]).texts("tcp.stream")[0], []).append(packet)
    return [Node(found) for found in streams.values()]
