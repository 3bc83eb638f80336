"""Audited fetches through honest middleboxes."""

import hashlib
import itertools
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from harness import HELLO, ORIGIN, RELEASE_BUILD, peak_memory, program, wait_until
from refusals import assert_logged, assert_refused
from tap import Tap
from tls_records import records

AES_128, AES_256, CHACHA = (
    "TLS_AES_128_GCM_SHA256",
    "TLS_AES_256_GCM_SHA384",
    "TLS_CHACHA20_POLY1305_SHA256",
)


def chain(world, last, count, **keys):
    """`count` middleboxes before `last`, named m1.test onward from the client."""
    for number in range(count, 0, -1):
        last = world.middlebox(last, f"m{number}.test", **keys)
    return last


def column(report, table, key):
    return [row[key] for row in report[table]]


def test_both_ends_report_the_same_path(world):
    server = world.server()
    result = world.fetch(chain(world, server, 2))
    assert (result.code, result.out) == (0, HELLO)
    for report in (result.report, server.reports()[0]):
        assert report["verdict"] == "audited"
        assert (report["status"], report["bytes"]) == (200, len(HELLO))
        assert report["url"] == "https://origin.test/hello.txt"
        assert column(report, "path", "name") == ["m1.test", "m2.test", ORIGIN]
        assert column(report, "path", "trust")[:2] == ["anchor", "anchor"]
        assert column(report, "segments", "cipher") == [AES_128, AES_256, CHACHA]
        assert report["modifications"] == []


def test_a_direct_fetch_is_audited_too(world):
    result = world.fetch(world.server(), "/hello.txt", "--require-audit")
    assert (result.code, result.out, result.report["verdict"]) == (0, HELLO, "audited")


def test_sixteen_middleboxes_work_and_seventeen_do_not(world):
    first = chain(world, world.server(), 16)
    result = world.fetch(first, "/hello.txt", "--witness")
    assert (result.code, result.out) == (0, HELLO)
    suites = column(result.report, "segments", "cipher")
    assert len(suites) == 17
    assert all(left != right for left, right in itertools.pairwise(suites))

    result = world.fetch(world.middlebox(first, "m0.test"))
    assert (result.error["check"], result.out) == ("limit", b"")
    assert "16" in result.err


@pytest.mark.parametrize("version", ["1.2", "1.3"])
@pytest.mark.parametrize("key_type", ["p256", "p384", "ed25519", "rsa"])
def test_key_types_and_versions(world, key_type, version):
    server = world.server(cert=world.ca.server(key_type=key_type))
    cert = world.ca.middlebox(key_type=key_type)
    waf = world.middlebox(server, cert=cert, next_tls={"max": version})
    result = world.fetch(waf, "/hello.txt", "--tls-max", version, "--distinct-suites")
    assert (result.code, result.out) == (0, HELLO), result.err
    assert column(result.report, "segments", "tls") == [version, version]
    assert column(result.report, "segments", "group") == [result.report["segments"][0]["group"]] * 2


def test_a_hello_retry_request_on_each_segment(world):
    server = world.server()
    inner = world.middlebox(server, "m2.test", client_tls={"groups": ["P-384"]})
    outer = world.middlebox(inner, "m1.test", client_tls={"groups": ["P-256"]})
    result = world.fetch(outer)
    assert (result.code, result.out) == (0, HELLO), result.err
    assert column(result.report, "segments", "group")[:2] == ["P-256", "P-384"]


@pytest.mark.parametrize(
    ("next_tls", "options", "words"),
    [
        ({"max": "1.2"}, ["--tlsv1.3"], "1.2"),
        ({"ciphers": [CHACHA]}, ["--tls13-ciphers", f"{AES_128}:{AES_256}"], CHACHA),
        ({"groups": ["P-384"]}, ["--curves", "X25519"], "P-384"),
        ({"max": "1.2"}, ["--ciphers", "ECDHE-ECDSA-CHACHA20-POLY1305"], "GCM"),
    ],
)
def test_the_clients_policy_holds_for_a_far_segment(world, next_tls, options, words):
    server = world.server()
    waf = world.middlebox(server, next_tls=next_tls)
    result = world.fetch(waf, "/hello.txt", *options)
    assert (result.code, result.out, result.error["check"]) == (121, b"", "segment-policy")
    assert "segment 2" in result.err and words in result.err
    assert server.reports()[0]["status"] is None
    assert world.fetch(waf).code == 0


def test_the_servers_policy_holds_for_a_far_segment(world):
    server = world.server(tls={"min": "1.3"})
    result = world.fetch(world.middlebox(server), "/hello.txt", "--tls-max", "1.2")
    assert_refused(result, "segment-policy")
    assert server.reports()[0]["error"]["check"] == "segment-policy"


def test_distinct_suites(world):
    waf = world.middlebox(world.server(), next_tls={"ciphers": [AES_128]})
    result = world.fetch(waf, "/hello.txt", "--distinct-suites")
    assert (result.code, result.error["check"]) == (121, "distinct-suites")


def test_a_listener_picks_a_suite_that_is_not_on_the_trail(world):
    waf = world.middlebox(world.server(), client_tls={"ciphers": [CHACHA]})
    suites = column(world.fetch(chain(world, waf, 1)).report, "segments", "cipher")
    assert suites == [AES_128, CHACHA, AES_256]


def test_require_at_the_client(world):
    first = chain(world, world.server(), 2)

    def require(*names):
        return world.fetch(first, "/hello.txt", *(f"--require={name}" for name in names))

    assert require("m2.test").code == require("m1.test", "M2.test").code == 0
    assert_refused(require("m2.test", "m1.test"), "path", "m1.test")
    assert_refused(require("m3.test"), "path", "m3.test")


def test_require_at_the_server(world):
    server = world.server(require=["waf.test"])
    assert world.fetch(world.middlebox(server)).out == HELLO
    for via in (server, world.middlebox(server, "other.test")):
        result = world.fetch(via)
        assert (result.code, result.out, result.error["check"]) == (120, b"", "path")
        assert "waf.test" in result.err
    stock = world.curl(server)
    assert (stock.code, stock.out) == (35, b"")
    assert_logged(server, "path", "waf.test", count=3)
    assert [report["status"] for report in server.reports(4)].count(200) == 1


def test_unknown_middleboxes(world):
    lenient = world.server(middlebox_ca=None)
    assert world.fetch(world.middlebox(lenient)).out == HELLO
    assert lenient.reports()[0]["path"][0]["trust"] == "vouched"
    strict = world.server(middlebox_ca=None, unknown_middleboxes="refuse")
    result = world.fetch(world.middlebox(strict))
    assert_refused(result, "path", "unknown middleboxes are refused")
    assert world.fetch(strict).out == HELLO


def test_nothing_waits_for_an_extra_round_trip(world):
    """Only the ClientHello is let through on each segment, yet the attestations come back and the
    client sends confirm. Then nothing more is let back, yet the server gets the request."""
    server = world.server()
    held = (1, None)
    with (
        Tap(server, held) as third,
        Tap(world.middlebox(third, "m2.test"), held) as second,
        Tap(world.middlebox(second, "m1.test"), held) as first,
        ThreadPoolExecutor() as pool,
    ):
        fetch = pool.submit(world.fetch, first)
        # ClientHello, ChangeCipherSpec, Finished, and then confirm.
        wait_until(lambda: len(records(first.seen[0])) >= 4, "confirm")
        taps = (first, second, third)
        for tap in taps:
            tap.allow(1, len(records(tap.seen[1])))
        for tap in taps:
            tap.allow(0, None)
        assert server.reports()[0]["status"] == 200
        assert not fetch.done()
        for tap in taps:
            tap.allow(1, None)
        assert fetch.result().out == HELLO
        assert [tap.connections for tap in taps] == [1, 1, 1]


def test_large_bodies_and_many_clients_at_once(world):
    body = random.Random(1).randbytes(6_000_001)
    (world.www / "large").write_bytes(body)
    first = chain(world, world.server(top={"workers": 2}), 2, top={"workers": 2})
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: world.fetch(first, "/large"), range(4)))
    digests = {hashlib.sha256(result.out).digest() for result in results}
    assert digests == {hashlib.sha256(body).digest()}


def bytes_read(process):
    return int(Path(f"/proc/{process.pid}/io").read_text().split()[1])


def test_five_gigabytes_to_a_slow_reader_stay_under_32_megabytes(world):
    size = 5 * 10**9
    with (world.www / "huge").open("wb") as sparse:
        sparse.truncate(size)
    world.build = RELEASE_BUILD
    server = world.server()
    passing = world.middlebox(server, mode="passthrough")
    waf = world.middlebox(passing)
    command = [
        program("client", world.build),
        *world.trust(),
        "--via",
        waf,
        "https://origin.test/huge",
    ]
    with subprocess.Popen(map(str, command), stdout=subprocess.PIPE, bufsize=0) as client:
        got, buffer = 0, bytearray(1 << 20)
        for stop_at in (1, size // 2, size - 10**8):
            while got < stop_at:
                count = client.stdout.readinto(buffer)
                assert count
                got += count
            # Read nothing until the stall has reached the server.
            history = []
            wait_until(
                lambda seen=history: (
                    seen.append(bytes_read(server.process)) or seen[-20:].count(seen[-1]) == 20
                ),
                "the server to stall",
            )
            assert history[-1] < got + 10**8
        peaks = [peak_memory(each) for each in (client, *(d.process for d in world.listeners))]
        while count := client.stdout.readinto(buffer):
            got += count
    assert (client.returncode, got) == (0, size)
    assert max(peaks) < 32 << 20, peaks
