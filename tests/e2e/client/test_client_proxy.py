"""hopseal-client proxy: stock programs speak plain HTTP to it, and get a verified channel."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from application import running_application
from harness import HELLO, ORIGIN, free_port, program, run
from middleboxes import stamping
from nesting import inner_layers
from refusals import assert_logged

PROTOCOLS = pytest.mark.parametrize("protocol", ["--http1.1", "--http2-prior-knowledge"])


def curl(proxy, path="/hello.txt", *arguments, **options):
    return run("curl", "-sS", *arguments, f"http://{proxy}{path}", **options)


@PROTOCOLS
def test_a_program_gets_an_audited_exchange(world, protocol):
    waf = stamping(world, world.server())
    proxy = world.proxy(waf, "--require", "waf.test", "-v")
    assert curl(proxy, "/hello.txt?a=1", protocol).stdout == HELLO
    (report,) = proxy.reports()
    assert (report["verdict"], report["url"]) == ("audited", f"https://{ORIGIN}/hello.txt?a=1")
    assert (report["status"], report["bytes"]) == (200, len(HELLO))
    assert report["modifications"][0]["field"] == "via"
    assert proxy.output.read_text().count("added   response header via") == 1


def test_a_change_around_an_inner_layer_is_reported(world):
    layers, arguments = inner_layers(world, 1)
    proxy = world.proxy(stamping(world, world.server(layers=layers)), *arguments)
    assert curl(proxy).stdout == HELLO
    assert [change["field"] for change in proxy.reports()[0]["modifications"]] == ["via"]


@PROTOCOLS
def test_a_refusal_before_the_response_is_a_502_that_names_the_check(world, protocol):
    proxy = world.proxy(world.server(), "--require", "waf.test")
    answer = curl(proxy, "/hello.txt", "-i", protocol).stdout
    assert b" 502 " in answer and b"hopseal-check: path" in answer and b"waf.test" in answer
    assert proxy.reports()[0]["verdict"] == "refused"


@PROTOCOLS
def test_a_refusal_during_the_response_is_an_abort(world, protocol):
    (world.www / "long").write_bytes(b"." * 500_000 + b"secret")
    rewrite = {"replace-body": {"in": "response", "find": "secret", "with": "public"}}
    waf = world.middlebox(world.server(), allow=["response-body"], filters=[rewrite])
    assert curl(world.proxy(waf), "/long", protocol).stdout.endswith(b"public")
    proxy = world.proxy(waf, "--read-only")
    done = curl(proxy, "/long", "-f", protocol)
    assert done.returncode != 0 and b"public" not in done.stdout
    assert_logged(proxy, "read-only")
    assert proxy.reports()[0]["verdict"] == "refused"


def test_a_bare_port_is_loopback_and_foreign_names_and_pages_are_refused(world):
    server = world.server()
    proxy = world.proxy(server)
    assert f"listening on 127.0.0.1:{proxy.port}" in proxy.output.read_text()
    for field, status in [
        ("Host: rebound.test", 421),
        (f"Host: localhost.rebound.test:{proxy.port}", 421),
        ("Host: 192.0.2.1", 421),
        ("Origin: https://page.test", 403),
        ("Origin: null", 403),
        (f"Host: LocalHost:{proxy.port}", 200),
        (f"Host: {ORIGIN}", 200),
        ("Origin: http://localhost:3000", 200),
    ]:
        done = curl(proxy, "/hello.txt", "-H", field, "-o/dev/null", "-w%{http_code}")
        assert int(done.stdout) == status, field
    assert [report["status"] for report in server.reports(3)] == [200] * 3
    done = run("curl", "-sS", "-p", "-x", proxy, f"http://{ORIGIN}/")
    assert b"501" in done.stderr
    assert_logged(proxy, "route", "Host names", count=3)
    assert_logged(proxy, "route", "comes from a page of", count=2)
    assert_logged(proxy, "route", "takes no CONNECT")


def test_many_exchanges_share_one_channel(world):
    server = world.server()
    proxy = world.proxy(server)
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: curl(proxy).stdout, range(16))) == {HELLO}
    assert len({report["peer"] for report in server.reports(16)}) == 1


def test_mistakes_in_the_command_are_named(world):
    listen = ["proxy", "--listen", free_port()]
    for words, message in [
        (["proxy", ORIGIN], "needs --listen"),
        ([*listen, ORIGIN, ORIGIN], "takes one URL"),
        ([*listen, f"{ORIGIN}/api"], "leave /api out"),
        ([*listen, "-o", "x", ORIGIN], "--output is not an option of proxy"),
        (["proxy", "--listen", "host.test:1", ORIGIN], "not an IP address"),
    ]:
        done = run(program("client"), *words)
        assert done.returncode == 2 and message in done.stderr.decode()


@PROTOCOLS
def test_uploads_and_fields_reach_the_origin(world, protocol):
    body = bytes(range(256)) * 8000
    with running_application() as app:
        server = world.server(root=None, backend=app.url)
        proxy = world.proxy(server, "-H", "X-A: ours", "-H", "Accept:")
        fields = ["-H", "X-A: theirs", "-H", "X-B: b", "-H", "Expect: 100-continue"]
        done = curl(proxy, "/", protocol, "-XPATCH", *fields, "--data-binary", "@-", input=body)
    assert done.stdout == body
    (seen,) = app.seen
    values = [seen.values(name) for name in ("host", "x-a", "x-b", "accept")]
    assert (seen.method, values) == ("PATCH", [[ORIGIN], ["ours"], ["b"], []])


def test_hints_events_and_trailers_are_not_held_back(world):
    received = threading.Event()

    def answer(handler, seen):
        handler.wfile.write(b"HTTP/1.1 103 Early Hints\r\nlink: </a>\r\n\r\nHTTP/1.1 200 OK\r\n")
        handler.wfile.write(b"transfer-encoding: chunked\r\n\r\n6\r\nfirst\n\r\n")
        received.wait(30)
        handler.wfile.write(b"0\r\nx-end: yes\r\n\r\n")

    with running_application() as app:
        app.answer = answer
        proxy = world.proxy(world.server(root=None, backend=app.url))
        with socket.create_connection(("127.0.0.1", proxy.port), 20) as sock:
            sock.sendall(b"GET / HTTP/1.1\r\nhost: localhost\r\nconnection: close\r\n\r\n")
            lines = sock.makefile("rb")
            assert b"link: </a>\r\n" in list(iter(lines.readline, b"first\n"))
            received.set()
            assert b"x-end: yes" in lines.read()


def test_an_upgrade_becomes_a_tunnel(world):
    def answer(handler, seen):
        handler.wfile.write(b"HTTP/1.1 101 Go\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n")
        handler.wfile.write(handler.rfile.readline().upper())
        handler.hang_up()

    with running_application() as app:
        app.answer = answer
        proxy = world.proxy(world.server(root=None, backend=app.url))
        with socket.create_connection(("127.0.0.1", proxy.port), 20) as sock:
            sock.sendall(
                b"GET / HTTP/1.1\r\nhost: localhost\r\nconnection: upgrade\r\nupgrade: echo\r\n\r\n"
            )
            lines = sock.makefile("rb")
            assert b" 101 " in list(iter(lines.readline, b"\r\n"))[0]
            sock.sendall(b"ping\n")
            assert lines.read() == b"PING\n"
