"""The test vectors agree with a second implementation, which can tell when they do not."""

import json
import subprocess

import pytest
from harness import ROOT


def check(*arguments):
    command = [ROOT / "scripts" / "check-vectors", *arguments]
    return subprocess.run(command, check=False, capture_output=True, text=True, timeout=60)


def test_the_vectors_hold():
    result = check()
    assert result.returncode == 0, result.stdout + result.stderr
    assert "ok      audited exchange: response" in result.stdout
    assert "ok      sealed exchange: response" in result.stdout


@pytest.mark.parametrize(
    ("place", "differs"),
    [
        (["audited", "outputs", "confirm"], "handshake audited: confirm"),
        (["audited", "outputs", "keys", "request", 1], "handshake audited: keys"),
        (["audited", "exchange", "outputs", "response", 3], "audited exchange: response"),
        (["audited", "exchange", "outputs", "id"], "audited exchange: id"),
        (["audited", "segments", 1, "binding"], "audited exchange: request"),
        (["pooled", "outputs", "pooled", 1, "context"], "handshake pooled: pooled"),
        (["gateways", "nonce"], "handshake gateways: attestations"),
        (["sealed", "outputs", "seals"], "handshake sealed: seals"),
        (["sealed", "outputs", "seal_keys", "response"], "handshake sealed: seal_keys"),
        (["sealed", "exchange", "outputs", "request", 2], "sealed exchange: request"),
        (
            ["sealed", "exchange", "response", 4, "log", 0, "fields", 0, 1],
            "sealed exchange: response",
        ),
    ],
)
def test_a_changed_vector_fails(tmp_path, place, differs):
    vectors = json.loads((ROOT / "docs" / "internals" / "vectors.json").read_text())
    *parents, key = place
    holder = vectors["handshakes"]
    for parent in parents:
        holder = holder[parent]
    holder[key] = holder[key][:-1] + format(int(holder[key][-1], 16) ^ 1, "x")
    changed = tmp_path / "vectors.json"
    changed.write_text(json.dumps(vectors))

    result = check(changed)
    assert result.returncode == 1
    assert f"DIFFERS {differs}" in result.stdout
