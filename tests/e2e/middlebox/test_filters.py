"""Filters between the real client and server, which audit all that they do."""

import random

import pytest
from application import running_application
from configuration import route_error
from harness import BUILD, HELLO
from origins import fronted
from refusals import assert_refused


def replace(find, replacement, direction="response"):
    return {"replace-body": {"in": direction, "find": find, "with": replacement}}


def changes(report):
    keys = ("in", "part", "field", "action")
    return {tuple(change.get(key) for key in keys) for change in report["modifications"]}


def test_header_changes_arrive_and_are_attributed(world):
    server = world.server()
    filters = [
        {"set-header": {"in": "request", "name": "Range", "value": "bytes=0-4"}},
        {
            "set-header": {
                "in": "response",
                "name": "content-type",
                "value": "text/x-new",
            }
        },
        {
            "add-header": {
                "in": "response",
                "name": "X-Seen",
                "value": "$client_ip $origin $$",
            }
        },
        {"remove-header": {"in": "response", "name": "etag"}},
    ]
    allow = ["request-header:range", "response-header:*"]
    result = world.fetch(
        world.middlebox(server, allow=allow, filters=filters), "/hello.txt", "-i", "-r", "0-"
    )
    head, _, body = result.out.partition(b"\r\n\r\n")
    assert (result.code, body) == (0, b"hello")
    assert b"x-seen: 127.0.0.1 origin.test $" in head
    assert b"etag" not in head
    assert changes(result.report) == {
        ("request", "header", "range", "change"),
        ("response", "header", "content-type", "change"),
        ("response", "header", "x-seen", "add"),
        ("response", "header", "etag", "remove"),
    }


@pytest.mark.parametrize("verb", ["set", "remove"])
@pytest.mark.parametrize("permitted", ["*", "x-user"])
def test_a_look_alike_is_removed_or_else_refused(world, verb, permitted):
    change = {"in": "request", "name": "x-user", **({"value": "guest"} if verb == "set" else {})}
    with fronted(world, "server") as (server, origin):
        allow = [f"request-header:{permitted}"]
        waf = world.middlebox(server, allow=allow, filters=[{f"{verb}-header": change}])
        result = world.fetch(waf, "/", "-H", "X_User: forged", "-H", "X-User: forged")
    assert b"forged" not in b"".join(origin.heads)
    if permitted == "*":
        assert ("request", "header", "x_user", "remove") in changes(result.report)
    else:
        assert (result.error["check"], origin.heads) == ("filter", [])
        assert "x_user" in waf.reports()[0]["error"]["message"]


def test_a_filter_that_changes_nothing_passes_read_only(world):
    filters = [
        {"set-header": {"in": "response", "name": "accept-ranges", "value": "bytes"}},
        {"remove-header": {"in": "request", "name": "cookie"}},
        replace("a", "b", "request"),
    ]
    allow = ["request-header:*", "response-header:*", "request-body"]
    waf = world.middlebox(world.server(), allow=allow, filters=filters)
    result = world.fetch(waf, "/hello.txt", "--read-only")
    assert (result.code, result.out, result.report["modifications"]) == (0, HELLO, [])


@pytest.mark.parametrize("replacement", ["", "[a much longer text than before]"])
def test_replace_body_across_records_and_middleboxes(world, replacement):
    words = random.Random(1).choices([b"secret", b"secret", b"sec", b"s", b" "], k=200_000)
    content = b"".join(words) + b"secre"
    (world.www / "text").write_bytes(content)
    allow = ["response-body"]
    far = world.middlebox(
        world.server(), "far.test", allow, filters=[replace("secret", replacement)]
    )
    near = world.middlebox(far, "near.test", allow, filters=[replace("s ", "S__")])
    result = world.fetch(near, "/text", "--witness")
    assert result.code == 0, result.err
    assert result.out == content.replace(b"secret", replacement.encode()).replace(b"s ", b"S__")
    authors = {
        change["by"] for change in result.report["modifications"] if change["part"] == "body"
    }
    assert authors == {"far.test", "near.test"}

    result = world.fetch(near, "/text", "-I")
    assert result.code == 0, result.err
    assert b"content-length" not in result.out


def test_a_range_cannot_slip_past_replace_body(world):
    server, filters = world.server(), [replace("hello", "*****")]
    strict = world.middlebox(server, allow=["response-body"], filters=filters)
    result = world.fetch(strict, "/hello.txt", "-i", "-H", "Range: bytes=0-3")
    assert_refused(result, "filter")
    error = strict.reports()[0]["error"]
    assert error["check"] == "filter"
    assert "--allow request-header:range" in error["message"]

    able = world.middlebox(server, allow=["response-body", "request-header:range"], filters=filters)
    result = world.fetch(able, "/hello.txt", "-H", "Range: bytes=0-3")
    assert (result.code, result.out) == (0, HELLO.replace(b"hello", b"*****"))
    assert ("request", "header", "range", "remove") in changes(result.report)


def test_an_encoded_body_cannot_slip_past_replace_body(world):
    label = {"set-header": {"in": "response", "name": "content-encoding", "value": "gzip"}}
    unlabel = {"remove-header": {"in": "response", "name": "content-encoding"}}
    allow = ["response-body", "response-header:content-encoding"]
    far = world.middlebox(world.server(), "far.test", allow, filters=[label])
    near = world.middlebox(far, "near.test", allow, filters=[unlabel, replace("hello", "")])
    result = world.fetch(near, "/hello.txt", "-i")
    assert_refused(result, "filter")
    assert "content-encoding gzip" in near.reports()[0]["error"]["message"]


def test_a_filter_beyond_the_certificate_is_a_configuration_error(world):
    filters = [{"add-header": {"in": "response", "name": "Via", "value": "waf"}}]
    error = route_error(world, ["request-header:via"], filters=filters)
    assert "--allow response-header:via" in error


def replacing(*pairs):
    return [replace(*pair) for pair in pairs]


@pytest.mark.parametrize("seed", range(6))
def test_any_run_of_writers_gives_what_replacing_in_turn_does(world, released, seed):
    """Up to three filters each, in two middleboxes. They grow, shrink and hold back bytes."""
    chance = random.Random(seed)

    def word(most):
        return "".join(chance.choices("ab", k=chance.randint(1, most)))

    runs = [
        [(word(3), chance.choice(["", word(2), word(9)])) for _ in range(chance.randint(1, 3))]
        for _ in range(2)
    ]
    with running_application() as app:
        app.answer = lambda handler, seen: handler.wfile.write(responses[int(seen.path[1:])])
        hop = world.server(root=None, backend=app.url)
        for index, pairs in enumerate(runs):
            world.build = released if (seed, index) == (5, 0) else BUILD
            hop = world.middlebox(
                hop, f"m{index}.test", ["response-body"], filters=replacing(*pairs)
            )
        bodies = [word(most).encode() for most in (3, 3, 20, 20, 70_000, 70_000) for _ in range(3)]
        responses = [
            b"HTTP/1.1 200 OK\r\n"
            + (
                b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n%b\r\n"
                % (len(body), body, b"x-sum: 1\r\n" * (index % 3 - 1))
                if index % 3
                else b"Content-Length: %d\r\n\r\n%b" % (len(body), body)
            )
            for index, body in enumerate(bodies)
        ]
        for index, body in enumerate(bodies):
            for find, instead in runs[0] + runs[1]:
                body = body.replace(find.encode(), instead.encode())
            result = world.fetch(hop, f"/{index}")
            assert (result.code, result.out == body) == (0, True), (runs, index, result.err)


@pytest.mark.parametrize("first", ["new", "old"])
def test_a_writer_may_lengthen_what_an_earlier_one_held_to_the_end(world, released, first):
    with running_application() as app:
        app.answer = lambda handler, _: handler.wfile.write(
            b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n64\r\n%b\r\n0\r\n\r\n"
            % (b"a" * 100)
        )
        server = world.server(root=None, backend=app.url)
        world.build = released if first == "old" else BUILD
        far = world.middlebox(
            server, "far.test", ["response-body"], filters=replacing(("a" * 101, ""))
        )
        world.build = BUILD
        near = world.middlebox(far, allow=["response-body"], filters=replacing(("a", "b" * 1000)))
        result = world.fetch(near, "/")
    assert (result.code, result.out) == (0, b"b" * 100_000), result.err


def test_a_body_that_ends_like_the_start_of_a_match_is_unchanged(world):
    (world.www / "list").write_bytes(b"items")
    filters = replacing(("secret", "x"), ("session", "y"))
    result = world.fetch(
        world.middlebox(world.server(), allow=["response-body"], filters=filters), "/list"
    )
    assert result.out == b"items"
    assert changes(result.report) == {("response", "header", "content-length", "remove")}


def test_a_look_alike_of_range_goes_on_while_range_is_removed(world, app):
    filters = [{"replace-body": {"in": "response", "find": "a", "with": "b"}}]
    allow = ["response-body", "request-header:range", "request-header:if-range"]
    waf = world.middlebox(world.server(root=None, backend=app.url), allow=allow, filters=filters)
    result = world.fetch(waf, "/", "-H", "if_range: x", "-H", "if-range: y", "-r", "0-")
    assert result.code == 0, result.err
    assert (app.seen[0].values("if_range"), app.seen[0].values("if-range")) == (["x"], [])
