"""Released and new parties on one path, in every order."""

import itertools
import random
import socket

import pytest
from application import running_application
from harness import HELLO, ORIGIN, Authority, World, free_port, json_lines, program, wait_until
from nesting import GNUTLS, keys_of
from origins import read_head
from release_chains import AGES, NEW, OLD, ORIGINS, Chain, build_of, logged, orders, origin_of
from tunnelling import Target, converse, echo

NEAR, FAR, EDGE, DMZ = "near.test", "far.test", "edge.test", "dmz.test"
PERMISSIONS = ["request-header:*", "response-header:*", "request-body", "response-body", "respond"]
MOVED = "https://elsewhere.test/"
INNER = [{}, GNUTLS]
numbers = itertools.count()


def every_order(daemons):
    """Runs a test for each `client` and each `order` of that many daemons."""
    return pytest.mark.parametrize(
        ("client", "order"), list(itertools.product(AGES, orders(daemons)))
    )


def unique(path):
    return f"{path}?{next(numbers)}"


# ---- Bodies ----

# Each filter's text ends in what the next one looks for, so all four match at a body's very end.
PADDING = "." * 30
NEAR_REQUEST, FAR_REQUEST, FAR_RESPONSE, NEAR_RESPONSE = (
    {"find": f"[{step}]", "with": f"{PADDING}[{step + 1}]"} for step in range(1, 5)
)
EDGE_REQUEST, EDGE_RESPONSE = {"find": "[0]", "with": "<in>"}, {"find": "<in>", "with": "<out>"}

# The first is one record until it grows. The second is several, and matches straddle them.
DENSE = b"[0]" + b"[1]" * 2500
SPARSE = b"[0]" + b"".join(
    b"x" * gap + b"[1]" for gap in random.Random(1).choices(range(40), k=6000)
)


def rewritten(body, *rules):
    for rule in rules:
        body = body.replace(rule["find"].encode(), rule["with"].encode())
    return body


# ---- Parties ----

NEAR_FILTERS = [
    {"block": {"path": "/near/*"}},
    {"set-header": {"in": "request", "name": "x-forwarded-for", "value": "192.0.2.7"}},
    {"remove-header": {"in": "request", "name": "x-private"}},
    {"replace-body": {"in": "request", **NEAR_REQUEST}},
    {"add-header": {"in": "response", "name": "via", "value": NEAR}},
    {"replace-body": {"in": "response", **NEAR_RESPONSE}},
]
FAR_FILTERS = [
    {"block": {"path": "/far/*", "location": MOVED}},
    {"set-header": {"in": "request", "name": "x-role", "value": "guest"}},
    {"replace-body": {"in": "request", **FAR_REQUEST}},
    {"remove-header": {"in": "response", "name": "x-internal"}},
    {"set-header": {"in": "response", "name": "x-frame-options", "value": "DENY"}},
    {"replace-body": {"in": "response", **FAR_RESPONSE}},
]
EDGE_FILTERS = [
    {"block": {"path": "/edge/*", "status": 451}},
    {"add-header": {"in": "request", "name": "x-edge", "value": "in"}},
    {"replace-body": {"in": "request", **EDGE_REQUEST}},
    {"add-header": {"in": "response", "name": "x-edge", "value": "out"}},
    {"replace-body": {"in": "response", **EDGE_RESPONSE}},
]

FIELDS = ["-H", "X-Private: mine", "-H", "X-Role: admin"]
REQUEST_CHANGES = {
    (NEAR, "request", "header", "x-forwarded-for", "add"),
    (NEAR, "request", "header", "x-private", "remove"),
    (NEAR, "request", "body", None, "change"),
    (FAR, "request", "header", "x-role", "change"),
    (FAR, "request", "body", None, "change"),
}
RESPONSE_CHANGES = {
    (FAR, "response", "header", "x-internal", "remove"),
    (FAR, "response", "header", "x-frame-options", "change"),
    (FAR, "response", "body", None, "change"),
    (NEAR, "response", "header", "via", "add"),
    (NEAR, "response", "body", None, "change"),
}


def middlebox(world, hops, name, more=(), gateway=False, **keys):
    allow = [*PERMISSIONS, "gateway"] if gateway else PERMISSIONS
    cert = world.ca.middlebox(name, allow, origins=[ORIGINS])
    routes = [world.route(hop, names=[origin], **keys) for origin, hop in hops.items()]
    return world.daemon("middlebox", {**keys_of(cert), "routes": [*more, *routes]})


def near(world, hops):
    return middlebox(world, hops, NEAR, filters=NEAR_FILTERS)


def far(world, hops):
    return middlebox(world, hops, FAR, filters=FAR_FILTERS, next_tls={"max": "1.2"})


def back_gateway(world, hops):
    return middlebox(world, hops, EDGE, gateway=True, filters=EDGE_FILTERS)


def front_gateway(world, hops):
    site = world.ca.server(ORIGINS, key_type="p384")
    keys = {"site_cert": site.pem, "site_key": site.key, "client_auth": "optional"}
    return middlebox(
        world, hops, EDGE, gateway=True, filters=EDGE_FILTERS, client_ca=world.ca.pem, **keys
    )


def peeler(world, hops):
    peel = {"names": [DMZ], "mode": "peel"}
    return middlebox(world, hops, DMZ, [peel], inside=DMZ, mode="passthrough")


def server_for(application, target, layers=()):
    def server(world, hops):
        inner = [
            keys_of(world.ca.server(ORIGINS, f"layer-{number}.test")) | layer
            for number, layer in enumerate(layers)
        ]
        keys = {"backend": application.url, "tunnels": [str(target)], "layers": inner or None}
        keys |= {"client_ca": world.ca.pem, "client_auth": "optional"}
        return world.server(names=[ORIGINS], root=None, **keys)

    return server


def answer(handler, seen):
    """Echoes the body, and the trailers if there are any."""
    fields = [("x-internal", "secret"), ("x-frame-options", "ALLOW")]
    if not seen.trailers:
        return handler.reply(200, seen.body, fields)
    handler.send_response(200)
    for field in [*fields, ("transfer-encoding", "chunked")]:
        handler.send_header(*field)
    handler.end_headers()
    handler.wfile.write(chunked(seen.body, [*seen.trailers, ("x-internal", "late")]))


def chunked(body, trailers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in trailers)
    return b"%x\r\n%s\r\n0\r\n%s\r\n" % (len(body), body, lines.encode())


@pytest.fixture(scope="module")
def application():
    with running_application() as application:
        application.answer = answer
        yield application


@pytest.fixture(scope="module")
def target():
    with Target(echo) as target:
        yield target


@pytest.fixture(scope="module")
def shared(tmp_path_factory, released, application, target):
    """The world of all these tests. It closes before what its daemons connect to."""
    folder = tmp_path_factory.mktemp("paths")
    world = World(folder, Authority(folder / "pki", build=released))
    try:
        yield world
    finally:
        world.close()


@pytest.fixture(scope="module")
def nginx(shared, application):
    proxy = f"proxy_pass {application.url}; proxy_http_version 1.1; client_max_body_size 0;"
    return shared.nginx(f"location / {{ {proxy} }}", cert=shared.ca.server(ORIGINS))


@pytest.fixture(scope="module")
def audited(shared, released, application, target):
    return Chain(shared, released, [near, far, server_for(application, target)])


@pytest.fixture(scope="module")
def layered(shared, released, application, target):
    return Chain(shared, released, [peeler, near, far, server_for(application, target, INNER)])


@pytest.fixture(scope="module")
def to_stock(shared, released, nginx):
    return Chain(shared, released, [near, far, back_gateway], nginx)


@pytest.fixture(scope="module")
def from_stock(shared, released, application, target):
    return Chain(shared, released, [front_gateway, near, far, server_for(application, target)])


@pytest.fixture(scope="module")
def between_stock(shared, released, nginx):
    def last(world, hops):
        return middlebox(world, hops, "last.test", gateway=True)

    return Chain(shared, released, [front_gateway, near, last], nginx)


# ---- Reading the results ----


def upload(world, body):
    path = world.file("body")
    path.write_bytes(body)
    return ["--data-binary", f"@{path}"]


def as_alice(world):
    cert = world.ca.client("alice")
    return ["--cert", cert.pem, "--key", cert.key]


def parties(report):
    return [(party["name"], party["role"], party["trust"]) for party in report["path"]]


def anchored(*names):
    return [(name, "middlebox", "anchor") for name in names]


def changes(report, hearsay_from=()):
    """The verified modifications. Only the parties in `hearsay_from` may have merely stated one.

    A body that grew may have been added to as well as changed; both count as "change" here.
    """
    found = set()
    for each in report["modifications"]:
        if each.get("trust") == "hearsay":
            assert each["by"] in hearsay_from, each
            continue
        grown = (each["part"], each["action"]) == ("body", "add")
        action = "change" if grown else each["action"]
        found.add((each["by"], each["in"], each["part"], each["field"], action))
    return found


def drops_length(name, direction):
    """The change that the first to filter a body makes to its head."""
    return {(name, direction, "header", "content-length", "remove")}


def declaring(gateway, end):
    """Who may state changes to this end: a gateway, if both are new."""
    return [EDGE] if gateway == end == NEW else []


def split_head(output):
    head, _, body = output.partition(b"\r\n\r\n")
    return head.decode().lower().split("\r\n"), body


def seen_by(application, path):
    return [seen for seen in application.seen if seen.path == path]


def assert_request_fields(seen):
    assert (seen.values("x-private"), seen.values("x-role")) == ([], ["guest"])
    assert seen.values("x-forwarded-for") == ["192.0.2.7"]


def assert_response_fields(head):
    assert {f"via: {NEAR}", "x-frame-options: deny"} <= set(head)
    assert not {"x-internal: secret", "x-frame-options: allow"} & set(head)


# ---- Client, two middleboxes and server ----


@every_order(3)
def test_filters(audited, application, client, order):
    world = audited.as_client(client)
    for body, options in ((DENSE, []), (SPARSE, ["--witness"])):
        path = unique("/echo")
        options += [*FIELDS, *upload(world, body), *as_alice(world), "--require", FAR]
        result = audited.fetch(client, order, path, "-i", *options)
        assert result.code == 0, result.err

        (seen,) = seen_by(application, path)
        assert seen.body == rewritten(body, NEAR_REQUEST, FAR_REQUEST)
        assert_request_fields(seen)
        assert seen.values("hopseal-verdict") == ["audited"]
        assert seen.values("hopseal-path") == [f'"{NEAR}";trust=anchor, "{FAR}";trust=anchor']
        assert seen.values("hopseal-client") == ["alice"]

        head, echoed = split_head(result.out)
        assert echoed == rewritten(seen.body, FAR_RESPONSE, NEAR_RESPONSE)
        assert_response_fields(head)

        report = result.report
        assert (report["verdict"], report["source"]) == ("audited", origin_of(order))
        assert parties(report)[1:] == [*anchored(NEAR, FAR), (origin_of(order), "server", "anchor")]
        assert [segment["tls"] for segment in report["segments"]] == ["1.3", "1.3", "1.2"]
        inbound = REQUEST_CHANGES | drops_length(NEAR, "request")
        assert changes(report) == inbound | RESPONSE_CHANGES | drops_length(FAR, "response")

        logs = [logged(daemon, path) for daemon in audited.path(order)]
        assert [(log["verdict"], log["status"]) for log in logs] == [("audited", 200)] * 3
        assert parties(logs[-1])[:3] == [("alice", "client", "anchor"), *anchored(NEAR, FAR)]
        assert changes(logs[-1]) == inbound


@every_order(3)
def test_trailers_after_a_body_that_grew(audited, application, client, order):
    path = unique("/echo")
    proxy = audited.as_client(client).proxy(audited.path(order)[0], origin=origin_of(order))
    fields = "Host: localhost\r\nTE: trailers\r\nTransfer-Encoding: chunked\r\nX-Role: admin"
    with socket.create_connection(("127.0.0.1", proxy.port), 60) as peer:
        peer.sendall(f"POST {path} HTTP/1.1\r\n{fields}\r\nX-Private: mine\r\n\r\n".encode())
        peer.sendall(chunked(DENSE, [("x-sum", "1"), ("x-private", "mine")]))
        with peer.makefile("rb") as stream:
            assert read_head(stream).startswith(b"HTTP/1.1 200")
            body = b""
            while size := int(stream.readline(), 16):
                body += stream.read(size + 2)[:-2]
            trailers = read_head(stream)

    (seen,) = seen_by(application, path)
    assert seen.body == rewritten(DENSE, NEAR_REQUEST, FAR_REQUEST)
    assert body == rewritten(seen.body, FAR_RESPONSE, NEAR_RESPONSE)
    assert (seen.trailers, trailers) == ([("x-sum", "1")], b"x-sum: 1\r\n")
    report = proxy.reports()[0]
    assert report["verdict"] == "audited"
    assert changes(report) == REQUEST_CHANGES | RESPONSE_CHANGES | {
        (NEAR, "request", "trailer", "x-private", "remove"),
        (FAR, "response", "trailer", "x-internal", "remove"),
    }
    assert proxy.stop() == 0


@every_order(3)
def test_an_answer(audited, application, client, order):
    stating = [NEAR, FAR] if client == NEW else []
    first, second, _ = audited.path(order)

    path = unique("/near/page")
    result = audited.fetch(client, order, path)
    assert (result.code, result.report["status"], result.report["source"]) == (0, 403, NEAR)
    assert result.out.startswith(b"403")
    assert changes(result.report, stating) == set()
    assert logged(first, path)["filter"] == "block"
    assert audited.fetch(client, order, unique("/near/page"), "--fail").code == 22

    path = unique("/far/page")
    result = audited.fetch(client, order, path, "-i")
    assert (result.code, result.report["status"], result.report["source"]) == (0, 302, FAR)
    assert result.report["verdict"] == "audited"
    assert {f"location: {MOVED}", f"via: {NEAR}"} <= set(split_head(result.out)[0])
    via = {(NEAR, "response", "header", "via", "add")}
    assert changes(result.report, stating) == via | drops_length(NEAR, "response")
    assert logged(second, path)["filter"] == "block"

    assert not [seen for seen in application.seen if seen.path.startswith(("/near", "/far"))]


@every_order(3)
def test_refusals(audited, application, client, order):
    path = unique("/echo")
    changed = audited.fetch(client, order, path, "--read-only")
    assert (changed.code, changed.out, changed.error["check"]) == (122, b"", "read-only")
    assert FAR in changed.error["suspects"]

    early = audited.fetch(client, order, unique("/near/page"), "--require", FAR)
    assert (early.code, early.out, early.error["check"]) == (122, b"", "record-source")
    assert NEAR in early.error["suspects"]

    # The server's notice comes back through both middleboxes.
    cert = audited.world.ca.server("not-a-client.test")
    noticed = audited.fetch(client, order, path, "--cert", cert.pem, "--key", cert.key)
    assert (noticed.code, noticed.out, noticed.error["check"]) == (120, b"", "client-certificate")
    assert noticed.error["reported_by"] == origin_of(order)
    assert not seen_by(application, path)


@every_order(3)
def test_a_second_path(audited, client, order):
    first, _, last = order.split("-")
    other = {OLD: NEW, NEW: OLD}
    detour, stranger = audited.daemons[0][other[first]], audited.daemons[-1][other[last]]
    options = ["--data-binary", "ping", "--second-path"]

    result = audited.fetch(client, order, unique("/echo"), *options, detour)
    assert (result.code, result.out) == (0, b"ping"), result.err
    assert (result.report["verdict"], result.report["second_path"]) == ("audited", "confirmed")

    result = audited.fetch(client, order, unique("/echo"), *options, stranger)
    assert (result.code, result.out, result.error["check"]) == (123, b"", "second-path")


def through_a_tunnel(chain, client, order, target, *options):
    """Sends what the filters would change, checks its echo, and returns the tunnel's report."""
    world = chain.as_client(client)
    port, reports = free_port(), world.file("report.json")
    command = [program("client", world.build), "forward", "--listen", port, "--to", target]
    command += ["--via", chain.path(order)[0], "--report", reports, *world.trust(), *options]
    forward = world.start(port, *command, f"https://{origin_of(order)}/")
    assert converse(forward, SPARSE * 3) == SPARSE * 3
    (report,) = wait_until(lambda: json_lines(reports), "the tunnel's report")
    assert forward.stop() == 0
    assert (report["verdict"], report["status"]) == ("audited", 200)
    assert (report["url"], report["bytes"]) == (str(target), len(SPARSE) * 3)
    assert parties(report)[:2] == anchored(NEAR, FAR)
    return report


@every_order(3)
def test_a_tunnel(audited, target, client, order):
    assert changes(through_a_tunnel(audited, client, order, target)) == {
        (NEAR, "request", "header", "x-forwarded-for", "add"),
        (FAR, "request", "header", "x-role", "add"),
        (FAR, "response", "header", "x-frame-options", "add"),
        (NEAR, "response", "header", "via", "add"),
    }


# ---- Layers ----


@every_order(4)
def test_outer_and_inner_layers(layered, application, target, client, order):
    world, path, origin = layered.as_client(client), unique("/near/unseen"), origin_of(order)
    nest = ["--config", world.write_config({"layers": [{"name": DMZ}, *INNER]})]
    result = layered.fetch(client, order, path, *nest, *FIELDS, *upload(world, SPARSE))
    assert (result.code, result.out) == (0, SPARSE), result.err

    (seen,) = seen_by(application, path)
    assert (seen.body, seen.values("x-private")) == (SPARSE, ["mine"])
    assert seen.values("hopseal-verdict") == ["audited"]
    assert seen.values("hopseal-path") == [f'"{NEAR}";trust=anchor, "{FAR}";trust=anchor']

    assert parties(result.report) == [*anchored(NEAR, FAR), (origin, "server", "anchor")]
    inner = [("inner", origin, "openssl"), ("inner", origin, "gnutls")]
    every = [("outer", DMZ, "openssl"), *inner]
    for report, expected in (
        (result.report, every),
        (logged(layered.path(order)[-1], path), inner),
        (through_a_tunnel(layered, client, order, target, *nest), every),
    ):
        layers = [(each["position"], each["name"], each["library"]) for each in report["layers"]]
        assert (report["verdict"], layers) == ("audited", expected)


# ---- Gateways ----


@every_order(3)
def test_a_gateway_before_a_stock_server(to_stock, application, client, order):
    world, path = to_stock.as_client(client), unique("/echo")
    options = ["--allow-partial", "-i", *FIELDS, *upload(world, DENSE)]
    result = to_stock.fetch(client, order, path, *options)
    assert result.code == 0, result.err

    (seen,) = seen_by(application, path)
    assert seen.body == rewritten(DENSE, NEAR_REQUEST, FAR_REQUEST, EDGE_REQUEST)
    assert_request_fields(seen)
    assert seen.values("x-edge") == ["in"]

    head, echoed = split_head(result.out)
    assert echoed == rewritten(seen.body, EDGE_RESPONSE, FAR_RESPONSE, NEAR_RESPONSE)
    assert_response_fields(head)
    assert "x-edge: out" in head

    report = result.report
    assert (report["verdict"], report["segments"][-1]["trust"]) == ("partial", "hearsay")
    assert parties(report) == [
        *anchored(NEAR, FAR),
        (EDGE, "gateway", "anchor"),
        (origin_of(order), "server", "hearsay"),
    ]
    stating = declaring(order.split("-")[-1], client)
    expected = REQUEST_CHANGES | drops_length(NEAR, "request") | RESPONSE_CHANGES
    assert changes(report, stating) == expected

    path = unique("/edge/page")
    blocked = to_stock.fetch(client, order, path, "--allow-partial")
    assert (blocked.code, blocked.report["status"], blocked.report["source"]) == (0, 451, EDGE)
    refused = to_stock.fetch(client, order, path)
    assert (refused.code, refused.out, refused.error["check"]) == (120, b"", "verdict")
    assert not seen_by(application, path)


@pytest.mark.parametrize("order", orders(4))
def test_a_gateway_for_a_stock_client(from_stock, application, order):
    world, path, ages = from_stock.world, unique("/echo"), order.split("-")
    result = from_stock.curl(order, path, "-i", *FIELDS, *upload(world, DENSE), *as_alice(world))
    assert result.code == 0, result.err

    (seen,) = seen_by(application, path)
    assert seen.body == rewritten(DENSE, EDGE_REQUEST, NEAR_REQUEST, FAR_REQUEST)
    assert_request_fields(seen)
    assert (seen.values("x-edge"), seen.values("hopseal-verdict")) == (["in"], ["partial"])
    assert seen.values("hopseal-path") == [
        f'"{EDGE}";trust=anchor;gateway, "{NEAR}";trust=anchor, "{FAR}";trust=anchor'
    ]
    assert (seen.values("hopseal-client"), seen.values("hopseal-client-asserted")) == (
        [],
        ["alice"],
    )

    head, echoed = split_head(result.out)
    assert echoed == rewritten(seen.body, FAR_RESPONSE, NEAR_RESPONSE, EDGE_RESPONSE)
    assert_response_fields(head)
    assert "x-edge: out" in head

    gateway, *_, server = from_stock.path(order)
    report = logged(server, path)
    assert (report["verdict"], report["segments"][0]["trust"]) == ("partial", "hearsay")
    assert parties(report)[:4] == [
        ("alice", "client", "hearsay"),
        (EDGE, "gateway", "anchor"),
        *anchored(NEAR, FAR),
    ]
    assert changes(report, declaring(ages[0], ages[-1])) == REQUEST_CHANGES
    own = logged(gateway, path)
    assert own["status"] == 200
    assert own["verdict"] in (["plain"] if ages[0] == OLD else ["plain", "partial"])

    path = unique("/far/page")
    head, _ = split_head(from_stock.curl(order, path, "-i", "--http1.1").out)
    assert head[0].split()[1] == "302" and f"location: {MOVED}" in head
    assert not seen_by(application, path)


@pytest.mark.parametrize("order", orders(3))
def test_gateways_at_both_ends(between_stock, application, order):
    path = unique("/echo")
    result = between_stock.curl(order, path, "--data-binary", "[0][1][4]")
    (seen,) = seen_by(application, path)
    assert seen.body == rewritten(b"[0][1][4]", EDGE_REQUEST, NEAR_REQUEST)
    assert result.out == rewritten(seen.body, NEAR_RESPONSE, EDGE_RESPONSE)
    report = logged(between_stock.path(order)[-1], path)
    assert report["verdict"] == "partial"
    assert parties(report)[:2] == [(EDGE, "gateway", "anchor"), *anchored(NEAR)]


# ---- Endorsement ----


@pytest.mark.parametrize("order", orders(3))
def test_an_endorsed_middlebox(world, released, order):
    client, box, server = (build_of(age, released) for age in order.split("-"))
    cert = world.ca.middlebox(NEAR, ["response-header:via"])
    world.build = server
    origin = world.server(middlebox_ca=None, endorse=[cert.pem])
    world.build = box
    via = {"add-header": {"in": "response", "name": "via", "value": NEAR}}
    cdn = world.middlebox(origin, cert=cert, filters=[via])
    world.build = client
    result = world.client("--cacert", world.ca.pem, "--via", cdn, f"https://{ORIGIN}/hello.txt")
    assert (result.code, result.out) == (0, HELLO), result.err
    assert changes(result.report) == {(NEAR, "response", "header", "via", "add")}
    for report in (result.report, origin.reports()[0]):
        assert (report["verdict"], parties(report)[0]) == (
            "audited",
            (NEAR, "middlebox", "endorsed"),
        )
