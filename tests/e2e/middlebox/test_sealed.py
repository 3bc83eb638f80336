"""A route's `sealed`, and the streaming filters on a channel with seals."""

import json
import re

import pytest
from configuration import route_error
from firewall import ENGINE, modsecurity, rule_file
from harness import HELLO, ORIGIN, run
from icap_peer import icap
from inspectors import upload
from middleboxes import site_keys
from nesting import fetch_with, inner_layers, keys_of
from origins import gateway
from pooled import warm
from refusals import assert_logged, assert_refused
from sealed import ALL, COOKIE, LOGIN, PAGE, SET_COOKIE, assert_logged_in, readable, sealing
from tunnelling import Target, converse, echo, forward

ALLOW = [
    *("request-header:*", "request-header::path", "request-body"),
    *("response-header:*", "response-body", "respond"),
]
AUTHORIZATION, COOKIES, REQUEST_BODY, SET_COOKIES, RESPONSE_BODY = ALL
NOWHERE = "127.0.0.1:1"


def relay(world, next_hop, *filters, allow=ALLOW, **keys):
    return world.middlebox(next_hop, allow=allow, filters=list(filters), **keys)


def header(verb, direction, name, value="x"):
    keys = {"in": direction, "name": name} | ({} if verb == "remove" else {"value": value})
    return {f"{verb}-header": keys}


def replacing(direction):
    return {"replace-body": {"in": direction, "find": "hunter2", "with": "*"}}


def ask(direction="request", **keys):
    return {"ask": {"in": direction, "url": f"http://{NOWHERE}/", **keys}}


def blocking(direction="request", **conditions):
    return {"block": {"in": direction}, **conditions}


def kind_of(item):
    return next(key for key in item if key not in ("when", "unless"))


BY_COOKIE = {"header": {"cookie": "*admin*"}}

# ---- Whether a channel is taken ----

NEEDS = {
    "when": (blocking(when=BY_COOKIE), [COOKIES]),
    "unless": (blocking(unless=BY_COOKIE), [COOKIES]),
    "a look-alike": (blocking("response", when={"header": {"set_cookie": "*"}}), [SET_COOKIES]),
    "a length": (blocking(when={"header": {"content-length": "9*"}}), [REQUEST_BODY]),
    "the other direction": (blocking("response", when=BY_COOKIE), []),
    "a step's condition": (replacing("request") | {"when": BY_COOKIE}, [COOKIES, REQUEST_BODY]),
    "replace-body": (replacing("response"), [RESPONSE_BODY]),
    "set-header": (header("set", "request", "Authorization"), [AUTHORIZATION]),
    "add-header": (header("add", "response", "set_cookie"), [SET_COOKIES]),
    "remove-header": (header("remove", "response", "set-cookie"), [SET_COOKIES]),
    "removing a look-alike": (header("remove", "response", "set_cookie"), []),
    "a new path": (header("set", "request", ":path", "/new"), ALL),
    "limit": ({"limit": {"body-bytes": 100}}, []),
    "ask": (ask(), [AUTHORIZATION, COOKIES]),
    "ask with a body": (ask(body=True), [AUTHORIZATION, COOKIES, REQUEST_BODY]),
    "ask of a response": (ask("response"), [SET_COOKIES]),
    "icap": (icap("request", f"icap://{NOWHERE}/"), [AUTHORIZATION, COOKIES, REQUEST_BODY]),
    "icap of a response": (
        icap("response", f"icap://{NOWHERE}/"),
        [AUTHORIZATION, COOKIES, SET_COOKIES, RESPONSE_BODY],
    ),
}


def refused_parts(world, item):
    """Those of ALL for which the filter makes a route refuse a site that seals only that."""
    names = {part: f"site{number}.test" for number, part in enumerate(ALL)}
    sites = [world.site(names=[name], seal=[part]) for part, name in names.items()]
    server = world.daemon("server", {"sites": sites})
    cert = world.ca.middlebox(allow=ALLOW, origins=tuple(names.values()))
    first = {"limit": {"rate": "100/s"}}
    box = relay(world, server, first, item, cert=cert, names=list(names.values()))
    refused = []
    for part, name in names.items():
        result = world.fetch(box, origin=name)
        if result.report["verdict"] != "audited":
            words = (f"seals {part},", f"filter 2 ({kind_of(item)})", "sealed: accept")
            assert_refused(result, "path", "waf.test", *words)
            assert_logged(box, "path", words[0])
            refused.append(part)
    return refused


@pytest.mark.parametrize(("item", "parts"), NEEDS.values(), ids=NEEDS)
def test_a_route_refuses_just_the_seals_that_a_filter_needs(world, item, parts):
    assert refused_parts(world, item) == parts


@pytest.mark.parametrize(
    ("settings", "parts"),
    [
        ("SecResponseBodyAccess On\nSecResponseBodyMimeType text/x-rare\n", ALL),
        ("SecResponseBodyAccess Off\nSecResponseBodyMimeType text/html\n", ALL[:-1]),
    ],
    ids=["on", "off"],
)
def test_rules_need_a_responses_body_only_if_they_have_access(world, settings, parts):
    assert refused_parts(world, modsecurity(rule_file(world, ENGINE + settings))) == parts


@pytest.mark.parametrize(
    ("conditions", "counts"),
    [
        ({"when": {"host": "other.test"}}, False),
        ({"when": {"host": ["other.test", ORIGIN]}}, True),
        ({"unless": {"host": ORIGIN}}, False),
        ({"unless": {"host": "other.test"}}, True),
        ({"unless": {"host": ORIGIN, "path": "/hello.txt"}}, True),
        ({"when": {"from": "192.0.2.0/24"}}, False),
        ({"unless": {"host": ORIGIN, "from": "192.0.2.0/24"}}, True),
    ],
    ids=json.dumps,
)
def test_a_filter_that_cannot_apply_to_the_channel_does_not_count(world, conditions, counts):
    result = world.fetch(relay(world, world.server(seal=ALL), replacing("response") | conditions))
    if counts:
        assert_refused(result, "path", RESPONSE_BODY)
    else:
        assert (result.code, result.out) == (0, HELLO), result.err


def test_ask_needs_no_field_that_it_withholds(world, app):
    server = world.server(seal=["request-header:x-forwarded-user"])
    assert world.fetch(relay(world, server, ask(url=app.url))).out == HELLO


def test_refuse_takes_no_channel_with_seals_and_any_without(world):
    server = world.server(seal=[COOKIES])
    inner = relay(world, server, name="inner.test", sealed="refuse")
    result = world.fetch(world.middlebox(inner), "/hello.txt", *LOGIN)
    assert_refused(result, "path", "inner.test", COOKIES, "sealed: refuse", "sealed: accept")
    assert_logged(inner, "path", "sealed: refuse")
    assert not [line for line in server.log() if line.get("method")]
    assert world.fetch(relay(world, world.server(), sealed="refuse")).out == HELLO


def test_a_channel_on_a_pooled_segment_is_refused_by_itself(world):
    other = world.site(names=["other.test"], seal=[COOKIES])
    server = world.daemon("server", {"sites": [world.site(), other]})
    keys = {"names": [ORIGIN, "other.test"], "next_pool": True}
    inner, outer = (
        world.ca.middlebox(n, origins=tuple(keys["names"])) for n in ("b.test", "a.test")
    )
    box = world.middlebox(server, cert=inner, sealed="refuse", **keys)
    box = world.middlebox(box, cert=outer, **keys)
    warm(world, box, False, True, True)
    for _ in range(2):
        assert_refused(world.fetch(box, origin="other.test"), "path", "b.test", COOKIES)
    warm(world, box, False, True, True)


@pytest.mark.parametrize("mode", ["passthrough", "peel", "refuse"])
def test_the_key_is_an_error_where_it_would_do_nothing(world, mode):
    keys = {"mode": mode, "sealed": "accept", **({} if mode == "passthrough" else {"next": None})}
    assert f"sealed has no effect in the mode {mode}" in route_error(world, **keys)


def test_the_key_takes_two_words(world):
    assert "accept or refuse" in route_error(world, sealed=True)


@pytest.mark.parametrize("way", [None, "accept"])
def test_the_route_inside_a_peeled_layer_decides(world, way):
    keys = {"inside": "waf.test", "filters": [blocking(unless=BY_COOKIE)], "sealed": way}
    routes = [{"names": ["waf.test"], "mode": "peel"}, world.route(world.server(seal=ALL), **keys)]
    box = world.daemon("middlebox", keys_of(world.ca.middlebox(allow=ALLOW)) | {"routes": routes})
    result = fetch_with(world, box, [{"name": "waf.test"}])
    if way:
        assert (result.report["status"], result.report["source"]) == (403, "waf.test")
    else:
        assert_refused(result, "path", COOKIES)


def test_inner_layers_pass_in_a_sealed_tunnel(world):
    layers, options = inner_layers(world, 1)
    filters = [replacing("request"), replacing("response"), {"limit": {"body-bytes": 1}}]
    box = relay(world, world.server(seal=ALL, layers=layers), *filters, sealed="accept")
    assert world.fetch(box, "/hello.txt", *options).out == HELLO


def test_a_sealed_tunnel_is_left_alone(world):
    with Target(echo) as target:
        server = world.server(seal=ALL, tunnels=[str(target)])
        box = relay(world, server, replacing("request"), replacing("response"), sealed="accept")
        assert converse(forward(world, box, target), b"hunter2") == b"hunter2"


@pytest.mark.parametrize("way", [None, "refuse"])
def test_a_gateway_is_an_end_and_filters_as_ever(world, app, way):
    filters = [
        blocking(when=BY_COOKIE),
        header("set", "request", "authorization", "Basic of-the-gateway"),
        header("set", "request", ":path", "/new"),
        header("remove", "response", "set-cookie"),
        replacing("request"),
        {"replace-body": {"in": "response", "find": "31337", "with": "0"}},
    ]
    box = gateway(world, sealing(world, app), ALLOW, filters=filters, sealed=way)
    result = world.curl(box, "/login", "-i", *LOGIN)
    assert result.out.endswith(PAGE.replace(b"31337", b"0")), result.err
    assert SET_COOKIE.encode() not in result.out
    (seen,) = app.seen
    assert (seen.path, seen.body) == ("/new", b"password=*-in-a-form")
    assert seen.values("authorization") == ["Basic of-the-gateway"]
    assert world.curl(box, "/", "-H", "cookie: admin").out.startswith(b"403")


def test_one_route_refuses_channels_and_serves_stock_clients(world, app):
    keys = {"allow": ["gateway", *ALLOW], **site_keys(world)}
    box = relay(world, sealing(world, app), blocking(when=BY_COOKIE), **keys)
    assert_refused(world.fetch(box), "path", COOKIES)
    assert world.curl(box, "/login", *LOGIN).out == PAGE


# ---- With seals accepted ----


@pytest.mark.parametrize(
    ("item", "part"),
    [
        (header("set", "request", "authorization"), AUTHORIZATION),
        (header("remove", "request", "cookie"), COOKIES),
        (header("remove", "request", "x_token"), "request-header:x-token"),
        (header("add", "request", "content_length"), REQUEST_BODY),
        (header("set", "request", ":path", "/new"), RESPONSE_BODY),
        (header("add", "response", "set-cookie"), SET_COOKIES),
        (header("remove", "response", "set-cookie"), SET_COOKIES),
        (replacing("request"), REQUEST_BODY),
        (replacing("response"), RESPONSE_BODY),
        (ask(copy=["x-other", "authorization"]), AUTHORIZATION),
        ({"block": {"path": "/login", "location": "/new"}}, "response-header:location"),
    ],
    ids=lambda each: each if isinstance(each, str) else kind_of(each),
)
def test_a_change_to_a_sealed_part_fails_only_its_exchange(world, app, item, part):
    box = relay(world, sealing(world, app, [part]), item, sealed="accept")
    result = world.fetch(box, "/login", *LOGIN)
    assert_refused(result, "filter")
    (line,) = assert_logged(box, "filter", f"the site seals {part}")
    assert line["error"]["message"].startswith(f"{kind_of(item)} cannot change")
    assert readable(box.output.read_bytes() + result.err.encode()) == set()


def test_a_copied_field_counts_even_where_ask_is_skipped(world, app):
    server = sealing(world, app, ["request-header:remote-user"])
    item = ask(copy=["remote-user"]) | {"when": {"host": "other.test"}}
    forged = ["/", "-H", "remote-user: root"]
    assert_refused(world.fetch(relay(world, server, item), *forged), "path", "remote-user")
    assert_refused(world.fetch(relay(world, server, item, sealed="accept"), *forged), "filter")
    assert app.seen == []


def test_filters_go_on_changing_the_rest(world, app):
    filters = [
        header("set", "request", "x-waf", "$origin"),
        header("remove", "request", "user-agent"),
        {"replace-body": {"in": "response", "find": "31337", "with": "0"}},
        header("set", "request", "cookie") | {"when": {"path": "/elsewhere"}},
    ]
    box = relay(world, sealing(world, app, ALL[:-1]), *filters, sealed="accept")
    assert world.fetch(box, "/login", *LOGIN).out == PAGE.replace(b"31337", b"0")
    assert_logged_in(app.seen[0])
    assert (app.seen[0].values("x-waf"), app.seen[0].values("user-agent")) == ([ORIGIN], [])


def test_replace_body_passes_an_empty_body_as_it_is(world, app):
    filters = [replacing("request"), replacing("response")]
    box = relay(world, sealing(world, app), *filters, sealed="accept")
    app.answer = lambda handler, _: handler.wfile.write(
        b"HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\ntransfer-encoding: chunked\r\n\r\n0\r\n\r\n"
    )
    result = world.fetch(box, "/", "-T", "-", input=b"")
    assert (result.code, result.report["modifications"]) == (0, []), result.err


@pytest.mark.parametrize("key", ["when", "unless"])
def test_a_condition_on_a_sealed_field_is_in_doubt(world, app, key):
    server = sealing(world, app)
    condition = {"header": {"cookie": "never" if key == "when" else "*"}, "path": "/in/*"}
    box = relay(world, server, blocking(**{key: condition}), sealed="accept")
    assert world.fetch(box, "/in/x", *LOGIN).report["status"] == 403
    assert world.fetch(box, "/out", *LOGIN).report["status"] == (200 if key == "when" else 403)


def test_a_later_middleboxs_answer_is_not_taken_for_sealed(world):
    inner = relay(world, world.server(seal=ALL), {"block": {"path": "/a"}}, name="inner.test")
    doubt = blocking("response", when={"header": {"set-cookie": "*"}})
    doubt["block"]["status"] = 451
    box = relay(world, inner, doubt, sealed="accept")
    assert world.fetch(box, "/a").report["source"] == "inner.test"
    assert world.fetch(box).report["status"] == 451
    # Its text is shorter than a tag.
    limited = relay(world, inner, {"limit": {"in": "response", "body-bytes": 5}})
    assert world.fetch(limited, "/a").report["source"] == "waf.test"


@pytest.mark.parametrize("size", [0, 200_000])
def test_limit_counts_content_and_not_tags(world, app, size):
    filters = [{"limit": {"in": way, "body-bytes": size}} for way in ("request", "response")]
    box = relay(world, sealing(world, app), *filters)
    app.answer = lambda handler, seen: handler.reply(200, seen.body + seen.path[1:].encode())
    assert upload(world, box, b"x" * size).out == b"x" * size
    assert upload(world, box, b"x" * (size + 1)).report["status"] == 413
    assert upload(world, box, b"x" * size, path="/y").error["check"] == "limit"


def test_duties_leave_sealed_fields_alone(world, app):
    allow = ["response-header:date", "request-header:max-forwards"]
    server = sealing(world, app, ["response-header:date", "request-header:max_forwards"])
    options = ["-i", "-X", "OPTIONS", "-H", "max-forwards: 5"]
    result = world.fetch(relay(world, server, allow=allow), "/", *options)
    assert (result.code, result.report["modifications"]) == (0, []), result.err
    assert result.out.count(b"\ndate: ") == 1


@pytest.mark.parametrize(
    ("part", "removed"),
    [
        (COOKIES, {"accept-encoding", "range", "if-range"}),
        ("request-header:accept-encoding", {"range", "if-range"}),
        ("request-header:range", {"accept-encoding"}),
        (RESPONSE_BODY, set()),
    ],
)
def test_requests_lose_no_sealed_field_for_a_filters_sake(world, app, part, removed):
    box = relay(world, sealing(world, app, [part]), replacing("response"), sealed="accept")
    app.answer = lambda handler, _: handler.reply(200)
    sent = {"accept-encoding": "gzip", "range": "bytes=0-", "if-range": '"a"'}
    result = world.fetch(box, "/", *(f"-H{name}: {value}" for name, value in sent.items()))
    assert result.code == 0, result.err
    assert {name for name in sent if not app.seen[0].values(name)} == removed


def test_a_middlebox_answers_on_a_sealed_channel(world, app):
    filters = [
        {"block": {"path": "/admin/*"}},
        {"block": {"path": "/old", "location": "/new$path"}},
        blocking("response", when={"path": "/leak"}),
        ask() | {"when": {"path": "/down"}},
        {"limit": {"rate": "1/d"}, "when": {"path": "/once"}},
    ]
    box = relay(world, sealing(world, app), *filters, sealed="accept")
    box = relay(world, box, header("set", "request", "x-cdn"), name="cdn.test")
    assert world.fetch(box, "/once").out == PAGE
    for path, status in {
        "/admin/x": 403,
        "/old": 302,
        "/leak": 403,
        "/down": 502,
        "/once": 429,
    }.items():
        result = world.fetch(box, path, *LOGIN)
        assert (result.report["status"], result.report["source"]) == (status, "waf.test"), (
            result.err
        )
        assert str(status) in result.err
    answer = run("curl", "-si", "-b", COOKIE, f"http://{world.proxy(box)}/old").stdout
    assert re.search(rb"\nlocation: \S*/new/old\r", answer)
