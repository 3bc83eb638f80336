"""Middleboxes that several subjects put on a path."""

from harness import ORIGIN

STAMP = {"set-header": {"in": "response", "name": "via", "value": "waf"}}


def stamping(world, next_hop, **keys):
    return world.middlebox(next_hop, allow=["response-header:via"], filters=[STAMP], **keys)


def site_keys(world, *names):
    """A route's keys for stock clients: a certificate for the origin, with a key of its own."""
    cert = world.ca.server(*(names or [ORIGIN]), key_type="p384")
    return {"site_cert": cert.pem, "site_key": cert.key}
