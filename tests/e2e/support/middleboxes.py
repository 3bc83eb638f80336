"""Middleboxes that several subjects put on a path."""

STAMP = {"set-header": {"in": "response", "name": "via", "value": "waf"}}


def stamping(world, next_hop, **keys):
    return world.middlebox(next_hop, allow=["response-header:via"], filters=[STAMP], **keys)
