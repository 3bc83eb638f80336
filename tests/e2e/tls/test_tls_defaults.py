"""The default TLS policy, as other TLS libraries and a scanner see it."""

import json
import os
import re
from pathlib import Path

import pytest
from harness import BUILD, ORIGIN, program, run
from wire import Tap

HYBRID = "X25519MLKEM768"
# A build on an OpenSSL without the hybrid group, which scripts/test-openssl has beside this one.
SYSTEM_BUILD = Path(os.environ.get("HOPSEAL_SYSTEM_BUILD", BUILD))
FULL_SCAN = "HOPSEAL_FULL_SCAN" in os.environ
RETRY_RANDOM = bytes.fromhex("cf21ad74e59a6111be1d8c021e65b891")  # RFC 8446, 4.1.3


def best_group(build):
    text = run(program("client", build), "--version", text=True).stdout
    version = tuple(map(int, re.search(r"OpenSSL (\d+)\.(\d+)", text).groups()))
    return HYBRID if version >= (3, 5) else "X25519"


@pytest.mark.parametrize("older", [None, "client", "middlebox", "server"])
def test_each_segment_gets_its_best_group_with_no_retry(world, older):
    if older and SYSTEM_BUILD == BUILD:
        pytest.skip("a mixed path needs scripts/test-openssl")
    builds = [
        SYSTEM_BUILD if name == older else BUILD for name in ("client", "middlebox", "server")
    ]
    world.build = builds[2]
    with Tap(world.server()) as second:
        world.build = builds[1]
        with Tap(world.middlebox(second)) as first:
            world.build = builds[0]
            result = world.fetch(first)
    assert (result.code, result.report["verdict"]) == (0, "audited"), result.err
    best = [best_group(build) for build in builds]
    expected = [HYBRID if {*pair} == {HYBRID} else "X25519" for pair in (best[:2], best[1:])]
    assert [segment["group"] for segment in result.report["segments"]] == expected
    for tap in (first, second):
        assert tap.seen[1] and RETRY_RANDOM not in tap.seen[1]


def scan(world, daemon, checks):
    """What testssl.sh finds, by the name of each check."""
    findings = world.file("findings.json")
    command = ["testssl", "--nodns", "none", "--ip", "127.0.0.1", "--warnings", "off", "--quiet"]
    command += ["--color", 0, "--jsonfile", findings, *checks, f"{ORIGIN}:{daemon.port}"]
    print(run(*command, text=True, timeout=1800).stdout)
    return {finding["id"]: finding for finding in json.loads(findings.read_text())}


@pytest.mark.parametrize("key_type", ["p256", "rsa"] if FULL_SCAN else ["p256"])
@pytest.mark.parametrize("name", ["server", "middlebox"])
def test_testssl_finds_no_weak_protocol_or_cipher(world, name, key_type):
    names = [ORIGIN, "127.0.0.1"]  # some probes send no SNI, and must not be refused for that
    site = world.ca.server(*names, key_type=key_type)
    daemon = world.server(cert=site, names=names)
    if name == "middlebox":
        cert = world.ca.middlebox(allow=["gateway"], origins=names)
        stock = {"site_cert": site.pem, "site_key": site.key}
        daemon = world.middlebox(daemon, cert=cert, names=names, **stock)
    more = ["--pfs", "--server-preference", "--vulnerable"] if FULL_SCAN else []
    found = scan(world, daemon, ["--protocols", "--standard", *more])
    for protocol in ("SSLv2", "SSLv3", "TLS1", "TLS1_1"):
        assert found[protocol]["finding"].startswith("not offered")
    for wanted in ("TLS1_2", "TLS1_3", "cipherlist_STRONG"):
        assert found[wanted]["finding"].startswith("offered")
    found.pop("engine_problem", None)  # about the scanner's own OpenSSL
    assert [one for one in found.values() if one["severity"] not in ("OK", "INFO")] == []
