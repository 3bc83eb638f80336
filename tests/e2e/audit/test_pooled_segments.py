"""Splitters and cheats, where the segments around them are pooled."""

import pytest
from dishonest import CHEAT, cheat
from harness import wait_until
from pooled import by_protocol, pooling, warm
from refusals import RECORD_REFUSED, SEGMENT_REFUSED

NEAR, FAR = "near.test", "far.test"


@pytest.mark.parametrize("behind", ["server", "middlebox"])
def test_a_splitter_of_a_pooled_connection_shows_in_each_channel(world, behind):
    """It has the next hop's key, and leaves ordinary channels alone so that it is pooled to."""
    server = hop = world.server()
    cert, suspects = world.ca.server(), [NEAR]
    if behind == "middlebox":
        cert, suspects = world.ca.middlebox(FAR), [NEAR, FAR]
        hop = world.middlebox(server, cert=cert)
    near = pooling(world, by_protocol(world, hop, hop, splits_with=cert), name=NEAR)
    wait_until(lambda: world.fetch(near).code, "a refusal")
    served = sum(line.get("status") == 200 for line in server.log())
    for _ in range(2):
        result = world.fetch(near)
        assert (result.code, result.out, result.error["suspects"]) == (
            SEGMENT_REFUSED,
            b"",
            suspects,
        )
        assert "segment 2 " in result.error["message"]
        assert "different bindings" in result.error["message"]
    assert sum(line.get("status") == 200 for line in server.log()) == served


def test_a_cheat_is_caught_through_pooled_segments(world):
    server = world.server()
    near = pooling(world, pooling(world, server, name=FAR), name=NEAR)
    warm(world, world.middlebox(near), False, False, True, True)
    (world.www / "big").write_bytes(bytes(1_000_000))
    result = world.fetch(cheat(world, near, "alter-body", "response"), "/big")
    assert [segment.get("shared", False) for segment in result.report["segments"]][2:] == [True] * 2
    assert (result.code, result.error["suspects"]) == (RECORD_REFUSED, [CHEAT])
