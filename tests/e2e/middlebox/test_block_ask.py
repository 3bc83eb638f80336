"""The filters that answer in the server's place."""

import socket
import threading

import pytest
from application import nginx_backends, running_application
from configuration import route_error
from harness import HELLO, ORIGIN, Authority, free_port, run, wait_until
from middleboxes import site_keys
from refusals import assert_logged, assert_refused

USER = ["respond", "request-header:remote-user"]


@pytest.fixture
def authoriser():
    with running_application() as application:
        yield application


def guard(world, app, *filters, allow=("respond",), **keys):
    server = world.server(root=None, backend=app.url)
    return world.middlebox(server, allow=allow, filters=list(filters), **keys)


def statuses(world, waf, paths):
    """Over one channel, which a refusal must therefore leave usable."""
    urls = [f"https://{ORIGIN}{path}" for path in paths]
    result = world.client(*world.trust(), "--via", waf, *urls)
    assert result.code == 0, result.err
    return dict(zip(paths, [report["status"] for report in result.reports], strict=True))


# ---- block ----


def test_the_middlebox_is_the_source_and_logs_it(world, app):
    waf = guard(world, app, {"block": {"path": "/admin/*", "status": 451}})
    result = world.fetch(waf, "/admin/users?id=1")
    assert (result.code, result.out[:3]) == (0, b"451")
    assert (result.report["verdict"], result.report["source"]) == ("audited", "waf.test")
    line = waf.reports()[0]
    assert (line["method"], line["url"]) == ("GET", f"https://{ORIGIN}/admin/users?id=1")
    assert (line["status"], line["bytes"], line["filter"]) == (451, len(result.out), "block")
    assert world.fetch(waf, "/administrator").report["source"] == ORIGIN
    assert [seen.path for seen in app.seen] == ["/administrator"]


def test_read_only_refuses_the_response(world, app):
    waf = guard(world, app, {"block": {"path": "/admin/*"}})
    result = world.fetch(waf, "/admin/", "--read-only")
    assert_refused(result, "read-only")
    assert result.error["suspects"] == ["waf.test"]
    assert world.fetch(waf, "/", "--read-only").code == 0


def test_no_spelling_of_a_path_gets_past(world, app):
    waf = guard(world, app, {"block": {"path": ["/admin/*", "*.bak", "/my%20notes"]}})
    blocked = """/admin /admin/ /admin/a/b /admin?x /admin/x?/../../y /%61dmin/x /admin%2Fx
        //admin//x /x%2F..%2Fadmin/y /.%2Fadmin/y /admin/..%2Fpublic /admin;v=1/x /x/..;/admin/y
        /admin%5Cx /x%5C..%5Cadmin /a/b.bak /.bak /b.ba%6B?x /b.bak/ /b.bak;x /my%20notes"""
    allowed = "/ /Admin/x /admins /x/admin/y /x?/admin/y /b.bakery /x?y.bak /%2561dmin/x"
    expected = {
        **dict.fromkeys(blocked.split(), 403),
        **dict.fromkeys(["/admin%00/x", "/%u0061dmin/x", "/..%2Fadmin/x"], 400),
        "/" + "a" * 5000: 414,
        **dict.fromkeys(allowed.split(), 200),
    }
    assert statuses(world, waf, list(expected)) == expected
    assert [seen.path for seen in app.seen] == allowed.split()
    for words in ("holds a NUL", "without two hex digits", "climbs above /"):
        assert_logged(waf, "protocol", words, status=400)
    assert_logged(waf, "limit", "the path is longer than", status=414)
    assert {line["filter"] for line in waf.reports() if line["status"] == 403} == {"block"}


def test_case_and_redirects(world, app):
    waf = guard(world, app, {"block": {"path": "/Old*", "ignore-case": True, "location": "/new"}})
    result = world.fetch(waf, "/oLD/page", "-I")
    assert result.report["status"] == 302
    assert b"location: /new\r\n" in result.out


def test_a_block_sees_the_path_that_an_earlier_filter_set(world, app):
    rewrite = {"set-header": {"in": "request", "name": ":path", "value": "/admin"}}
    after = {"remove-header": {"in": "request", "name": "accept"}}
    allow = ["respond", "request-header::path", "request-header:accept"]
    waf = guard(world, app, rewrite, {"block": {"path": "/admin"}}, after, allow=allow)
    assert world.fetch(waf, "/").report["status"] == 403
    assert waf.reports()[0]["status"] == 403
    assert waf.reports()[0]["filter"] == "block"


def test_a_block_behind_another_middlebox(world, app):
    edge = world.middlebox(guard(world, app, {"block": {"path": "*"}}), name="edge.test")
    result = world.fetch(edge, "/", "--witness")
    assert (result.code, result.report["status"], result.report["source"]) == (0, 403, "waf.test")


# ---- ask ----


def test_the_authoriser_is_told_the_request_and_no_forgery(world, app, authoriser):
    waf = guard(world, app, {"ask": {"url": f"{authoriser.url}/check?realm=a"}})
    names = """X-Forwarded-For X-Forwarded-Uri X_Forwarded_Method X-Original-URI X-Original-URL
        X-Real-IP Forwarded Hopseal-Client"""
    forged = [word for name in names.split() for word in ("-H", f"{name}: forged")]
    result = world.fetch(waf, "/a%20b?c", "-I", "-H", "cookie: id=1", *forged)
    assert (result.report["source"], result.report["modifications"]) == (ORIGIN, [])
    (question,) = authoriser.seen
    assert (question.method, question.path) == ("GET", "/check?realm=a")
    assert sorted(
        field for field in question.fields if field[0] not in ("accept", "user-agent")
    ) == [
        ("cookie", "id=1"),
        ("host", authoriser.url.removeprefix("http://")),
        ("x-forwarded-for", "127.0.0.1"),
        ("x-forwarded-host", ORIGIN),
        ("x-forwarded-method", "HEAD"),
        ("x-forwarded-proto", "https"),
        ("x-forwarded-uri", "/a%20b?c"),
        ("x-original-uri", "/a%20b?c"),
    ]


@pytest.mark.parametrize("users", [["alice"], []])
def test_only_the_authoriser_sets_a_copied_field(world, app, authoriser, users):
    fields = [("x-unlisted", "1"), *[("Remote-User", user) for user in users]]
    authoriser.answer = lambda handler, seen: handler.reply(200, b"fine", fields)
    waf = guard(world, app, {"ask": {"url": authoriser.url, "copy": ["Remote-User"]}}, allow=USER)
    result = world.fetch(waf, "/", "-H", "remote-user: root")
    assert [change["field"] for change in result.report["modifications"]] == ["remote-user"]
    assert (app.seen[0].values("remote-user"), app.seen[0].values("x-unlisted")) == (users, [])
    assert authoriser.seen[0].values("remote-user") == []


@pytest.mark.parametrize(("allow", "status"), [(USER, 400), (["respond", "request-header:*"], 200)])
def test_a_look_alike_is_removed_or_else_refused(world, app, authoriser, allow, status):
    waf = guard(world, app, {"ask": {"url": authoriser.url, "copy": "remote-user"}}, allow=allow)
    assert world.fetch(waf, "/", "-H", "remote_user: root").report["status"] == status
    assert not any(seen.values("remote_user") for seen in app.seen)
    if status == 400:
        assert_logged(waf, "filter", "remote_user")


@pytest.mark.parametrize(("status", "size"), [(302, 0), (401, 200_000), (500, 5)])
def test_any_other_answer_is_the_response(world, app, authoriser, status, size):
    fields = [("set-cookie", "a=1"), ("set-cookie", "b=2")]
    authoriser.answer = lambda handler, seen: handler.reply(status, b"x" * size, fields)
    waf = guard(world, app, {"ask": {"url": authoriser.url}})
    for flag, body in (("-i", b"x" * size), ("-I", b"")):
        result = world.fetch(waf, "/", flag)
        assert (result.code, result.report["status"]) == (0, status)
        assert result.report["source"] == "waf.test"
        assert b"set-cookie: a=1\r\nset-cookie: b=2\r\n" in result.out
        assert result.out.endswith(b"\r\n\r\n" + body)
    assert not app.seen
    assert [seen.turn for seen in authoriser.seen] == [1, 2]
    assert (waf.reports()[0]["filter"], waf.reports()[0]["error"]) == ("ask", None)


def cut_short(handler, seen):
    handler.wfile.write(b"HTTP/1.1 200 OK\r\ncontent-length: 9\r\n\r\n")
    handler.hang_up()


FAULTS = {
    "silent": (504, lambda handler, seen: handler.stall()),
    "interim": (504, lambda handler, seen: handler.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")),
    "gone": (502, lambda handler, seen: handler.hang_up()),
    "garbled": (502, lambda handler, seen: handler.wfile.write(b"200 OK\r\n\r\n")),
    "cut short": (502, cut_short),
    "too long": (502, lambda handler, seen: handler.reply(403, b"x" * 300_000)),
    "dead": (502, None),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_authoriser_that_fails_refuses(world, app, authoriser, fault):
    status, authoriser.answer = FAULTS[fault]
    url = f"http://127.0.0.1:{free_port()}" if fault == "dead" else authoriser.url
    waf = guard(world, app, {"ask": {"url": url, "timeout": "200ms" if status == 504 else "1m"}})
    result = world.fetch(waf, "/")
    assert (result.code, result.report["status"], app.seen) == (0, status, [])
    line = waf.reports()[0]
    assert (line["status"], line["url"]) == (status, f"https://{ORIGIN}/")
    assert line["error"]["check"] == "filter" and "authoriser" in line["error"]["message"]


def test_a_client_that_leaves_ends_the_question(world, app, authoriser):
    left = threading.Event()
    authoriser.answer = lambda handler, seen: (handler.stall(), left.set())
    waf = guard(world, app, {"ask": {"url": authoriser.url, "timeout": "5m"}})
    assert_refused(world.fetch(waf, "/", "-m", "1"), "timeout")
    wait_until(left.is_set, "the authoriser's connection to end")


CHECK = 'location = /check { if ($http_authorization != "Bearer ok") { return 401; } return 204; }'


@pytest.mark.parametrize("form", ["http", "h2c", "unix", "https"])
def test_nginx_as_the_authoriser(world, form):
    if form == "https":
        nginx = world.nginx(CHECK, cert=world.ca.server("127.0.0.1"))
        ask = {"url": f"https://{nginx}/check", "ca": world.ca.pem}
    else:
        ask = {"url": nginx_backends(world, CHECK)[form] + (":" * (form == "unix")) + "/check"}
    waf = world.middlebox(world.server(), allow=["respond"], filters=[{"ask": ask}])
    assert world.fetch(waf).report["status"] == 401
    assert world.fetch(waf, "/hello.txt", "-H", "authorization: Bearer ok").out == HELLO


def test_an_authoriser_with_an_untrusted_certificate_refuses(world, app):
    other = Authority(world.folder / "other", "Other CA")
    nginx = world.nginx("return 204;", cert=other.server("127.0.0.1"))
    waf = guard(world, app, {"ask": {"url": f"https://{nginx}/", "ca": world.ca.pem}})
    assert (world.fetch(waf, "/").report["status"], app.seen) == (502, [])
    assert_logged(waf, "filter", "Other CA")


# ---- For stock clients, and with bodies ----


@pytest.fixture(params=["gateway --http1.1", "gateway --http2", "proxy"])
def curl_by(world, request):
    """Gives a function that starts a middlebox, and returns one that runs curl through it."""

    def start(app, *filters):
        waf = guard(world, app, *filters, allow=["gateway", *USER], **site_keys(world))
        quiet = ["-o", world.file("body"), "-w", "%{http_code}"]
        if request.param != "proxy":
            version = request.param.split()[1]
            return lambda path, *more: int(world.curl(waf, path, version, *quiet, *more).out)
        proxy = world.proxy(waf)
        return lambda path, *more: int(run("curl", *quiet, *more, f"http://{proxy}{path}").stdout)

    return start


def test_methods_and_dot_segments(world, app, curl_by):
    filters = [
        {"block": {"method": "trace"}},
        {"block": {"path": "/a/*", "method": ["GET", "PUT"]}},
    ]
    curl = curl_by(app, *filters)
    assert curl("/", "-X", "TRACE") == curl("/a/x") == curl("/a/x", "-I") == 403
    assert curl("/b/../a/x", "--path-as-is") == curl("/a/../b", "--path-as-is") == 403
    assert curl("/a/x", "-d", "posted") == curl("/b") == 200
    assert [(seen.path, seen.body) for seen in app.seen] == [("/a/x", b"posted"), ("/b", b"")]


@pytest.mark.parametrize("expect", ["", "100-continue"])
def test_an_upload_waits_for_the_decision(world, app, authoriser, curl_by, expect):
    authoriser.answer = lambda handler, seen: handler.reply(
        200 if seen.values("x-original-uri") == ["/yes"] else 401, fields=[("remote-user", "alice")]
    )
    ask = {"ask": {"url": authoriser.url, "copy": "remote-user"}}
    curl = curl_by(app, {"block": {"path": "/never"}}, ask)
    upload = world.file("upload")
    upload.write_bytes(bytes(range(256)) * 8000)
    results = [curl(to, "-T", upload, "-H", f"expect:{expect}") for to in ("/never", "/no", "/yes")]
    assert results == [403, 401, 200]
    (seen,) = app.seen
    assert (seen.body, seen.values("remote-user")) == (upload.read_bytes(), ["alice"])
    assert [seen.body for seen in authoriser.seen] == [b"", b""]


def test_trailers_cannot_set_a_copied_field(world, app, authoriser):
    waf = guard(world, app, {"ask": {"url": authoriser.url, "copy": "remote-user"}}, allow=USER)
    with socket.create_connection(("127.0.0.1", world.proxy(waf).port), 30) as connection:
        connection.sendall(
            b"POST / HTTP/1.1\r\nhost: localhost\r\ntransfer-encoding: chunked\r\n\r\n"
            b"2\r\nhi\r\n0\r\nremote-user: root\r\nx-sum: 7\r\n\r\n"
        )
        assert connection.recv(12) == b"HTTP/1.1 200"
    assert app.seen[0].trailers == [("x-sum", "7")]


# ---- Configuration ----

URL = "http://127.0.0.1:1/"


@pytest.mark.parametrize(
    ("allow", "item", "words"),
    [
        ([], {"block": {"path": "/a"}}, "--allow respond"),
        ([], {"ask": {"url": URL}}, "--allow respond"),
        (["respond"], {"ask": {"url": URL, "copy": ["X-User"]}}, "--allow request-header:x-user"),
        (USER, {"ask": {"url": URL, "copy": [":path"]}}, "pseudo-field"),
        (USER, {"ask": {"url": "127.0.0.1:1"}}, "expected an http://"),
        (USER, {"ask": {"url": URL + "a b"}}, "%20"),
        (USER, {"ask": {"url": URL, "timeout": 0}}, "no time"),
        (USER, {"ask": {"url": URL, "ca": "ca.pem"}}, "only an https://"),
        (USER, {"block": {"path": "/a", "status": 200}}, "from 300 to 599"),
        (USER, {"block": {"status": 403}}, "path"),
        (USER, {"block": {"path": []}}, "at least one"),
        (USER, {"block": {"path": "admin/*"}}, "does not start with /"),
        (USER, {"block": {"path": "/search?q=*"}}, "query is not matched"),
        (USER, {"block": {"method": "PUT, DELETE"}}, "not a method"),
    ],
)
def test_a_bad_filter_is_named(world, allow, item, words):
    assert words in route_error(world, allow, filters=[item])
