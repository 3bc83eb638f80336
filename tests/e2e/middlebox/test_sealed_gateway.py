"""A gateway for stock clients keeps a site's sealed parts from the middleboxes after it."""

import pytest
from configuration import route_error
from middleboxes import site_keys
from origins import gateway
from refusals import assert_logged
from sealed import ALL, LOGIN, PAGE, SET_COOKIE, sealing

ELSEWHERE = "https://elsewhere.test/"


def ask(world, entry, path, *options):
    """The status and the fields of the response."""
    out = world.curl(entry, path, "-D", "-", "-o", world.file("body"), *options).out.decode()
    first, *lines = out.strip().splitlines()
    return int(first.split()[1]), dict(line.split(": ", 1) for line in lines)


@pytest.mark.parametrize("seal", [[], ALL], ids=["open", "sealed"])
def test_an_answer_cannot_draw_a_sealed_part_out_of_a_stock_client(world, app, seal):
    filters = [
        {"block": {"path": "/moved", "status": 307, "location": ELSEWHERE}},
        {"block": {"path": "/closed"}},
    ]
    waf = world.middlebox(sealing(world, app, seal), allow=["respond"], filters=filters)
    entry = gateway(world, waf)

    status, fields = ask(world, entry, "/moved", *LOGIN)
    assert (status, fields.get("location")) == ((502, None) if seal else (307, ELSEWHERE))
    if seal:
        assert_logged(entry, "record-source", "only for GET and HEAD")
    status, fields = ask(world, entry, "/moved")
    assert (status, fields["location"]) == (307, ELSEWHERE)
    status, fields = ask(world, entry, "/closed")
    assert (status, "sandbox" in fields.get("content-security-policy", "")) == (403, bool(seal))
    status, fields = ask(world, entry, "/", *LOGIN)
    assert (status, fields["set-cookie"]) == (200, SET_COOKIE)
    assert not [name for name in fields if name.startswith(("hopseal-", "content-security"))]


def test_a_rewritten_redirect_does_not_repeat_a_sealed_body(world, app):
    change = {"set-header": {"in": "response", "name": "location", "value": ELSEWHERE}}
    server = sealing(world, app)
    entry = gateway(
        world, world.middlebox(server, allow=["response-header:location"], filters=[change])
    )
    app.answer = lambda handler, seen: handler.reply(int(seen.path[1:]), b"", [("location", "/")])
    assert ask(world, entry, "/307", *LOGIN)[0] == 502
    status, fields = ask(world, entry, "/303", *LOGIN)
    assert (status, fields["location"]) == (303, ELSEWHERE)


def test_a_route_can_require_seals_for_its_stock_clients(world, app):
    def refuses(next_hop, check, words, **keys):
        entry = gateway(world, next_hop, require_sealed=["Request-Header:Cookie"], **keys)
        assert world.curl(entry, "/", *LOGIN).out.startswith(b"502")
        assert_logged(entry, check, words)

    stock = world.nginx(f"location / {{ proxy_pass {app.url}; }}")
    refuses(sealing(world, app, ["request-body"]), "path", "does not seal request-header:cookie")
    refuses(stock, "verdict", "speaks ordinary TLS")
    refuses(world.middlebox(stock, allow=["gateway"]), "path", "would read request-header:cookie")
    assert app.seen == []
    entry = gateway(world, sealing(world, app), require_sealed="request-header:cookie")
    assert world.curl(entry, "/", *LOGIN).out == PAGE


def test_a_gateway_that_may_not_open_a_channel_does_not_fall_back(world, app):
    cert = world.ca.middlebox("gateway.test", ["gateway"], origins=["other.test"])
    keys = {"require_sealed": "request-body", **site_keys(world)}
    entry = world.middlebox(sealing(world, app), cert=cert, **keys)
    assert world.curl(entry, "/", *LOGIN).out.startswith(b"502")
    assert app.seen == []


def test_require_sealed_needs_a_gateway_for_stock_clients(world):
    for allow, keys in ([["gateway"], {}], [[], site_keys(world)]):
        assert "needs a site-cert and the permission gateway" in route_error(
            world, allow, require_sealed="request-body", **keys
        )
    assert "cannot be sealed" in route_error(world, require_sealed="cookie")
