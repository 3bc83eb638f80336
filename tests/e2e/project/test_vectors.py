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
    assert "ok      exchange: response" in result.stdout


@pytest.mark.parametrize(
    ("place", "differs"),
    [
        (["audited", "outputs", "confirm"], "handshake audited: confirm"),
        (["audited", "outputs", "keys", "request", 1], "handshake audited: keys"),
        (["audited", "exchange", "outputs", "response", 3], "exchange: response"),
        (["audited", "exchange", "outputs", "id"], "exchange: id"),
        (["audited", "segments", 1, "binding"], "exchange: request"),
        (["pooled", "outputs", "pooled", 1, "context"], "handshake pooled: pooled"),
        (["gateways", "nonce"], "handshake gateways: attestations"),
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
