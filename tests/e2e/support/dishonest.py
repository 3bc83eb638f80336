"""Runs the dishonest middlebox of tests/programs."""

from harness import BUILD, free_port

CHEAT = "cheat.test"


def cheat(world, next_hop, trick, direction="response", allow=(), cert=None):
    port, cert = free_port(), cert or world.ca.middlebox(CHEAT, allow)
    command = [
        BUILD / "tests" / "dishonest-middlebox",
        trick,
        direction,
        port,
        next_hop,
    ]
    return world.start(port, *command, cert.pem, cert.key, world.ca.pem)
