"""--require-sealed refuses a site before any request is sent, in every command."""

import pytest
from any_origin import LocalProxy, run_program
from harness import HELLO, URL, program, run
from nesting import assert_served, fetch_with, server_with
from origins import Origin, gateway
from refusals import PATH_REFUSED, assert_exit, assert_refused
from sealed import LOGIN, PAGE, sealing
from tunnelling import Target, converse, echo, forward, local

COOKIE, BODY = "request-header:cookie", "request-body"
NEED_COOKIE, NEED_BODY = ["--require-sealed", COOKIE], ["--require-sealed", BODY]


def requests(*daemons):
    for daemon in daemons:
        daemon.stop()
    return [line for daemon in daemons for line in daemon.log() if line.get("method")]


def test_every_part_of_the_flags_and_the_files_has_to_be_listed(world, app):
    server = sealing(world, app, [COOKIE, "response-body"])
    waf = world.middlebox(server)

    def fetch(in_file, *flags):
        config = world.write_config({"require-sealed": in_file})
        return world.fetch(waf, "/", "--config", config, *flags, *LOGIN)

    for result in (fetch(BODY, *NEED_COOKIE), fetch([COOKIE], *NEED_BODY, *NEED_COOKIE)):
        assert_refused(result, "path", f"the site does not seal {BODY}")
    assert fetch("Response-Body", "--require-sealed", COOKIE.upper()).out == PAGE
    assert len(requests(waf)) == len(app.seen) == 1


def test_a_stock_server_and_a_gateway_in_its_place_are_refused(world):
    with Origin(world.ca.server()) as origin:
        assert_refused(world.fetch(origin, "/", *NEED_COOKIE), "verdict", "an audit is required")
        front = gateway(world, origin)
        result = world.fetch(front, "/", "--allow-partial", *NEED_COOKIE)
        assert_refused(result, "path", f"would read {COOKIE}")
        assert (result.error["suspects"], origin.heads) == (["gateway.test"], [])
        assert requests(front) == []


def test_a_redirect_is_held_to_it(world, app):
    other = world.server(names=["other.test"])
    server = sealing(world, app)
    app.answer = lambda handler, _: handler.reply(307, b"", [("location", "https://other.test/")])
    route = ["--connect-to", f"other.test:443:{other}"]
    result = world.fetch(server, "/", "-L", *route, *NEED_BODY, *LOGIN)
    assert_refused(result, "path", "does not seal")
    assert ([report["status"] for report in result.reports], requests(other)) == ([307, None], [])


def test_both_paths_are_held_to_it(world):
    sealed, bare = world.server(seal=[COOKIE]), world.server()
    result = world.fetch(sealed, "/hello.txt", "--second-path", sealed, *NEED_COOKIE)
    assert (result.out, result.report["second_path"]) == (HELLO, "confirmed")
    result = world.fetch(bare, "/hello.txt", "--second-path", sealed, *NEED_COOKIE)
    assert_refused(result, "path", "does not seal")
    result = world.fetch(sealed, "/hello.txt", "--second-path", bare, *NEED_COOKIE)
    assert_refused(result, "second-path", "does not seal")
    assert requests(bare) == []


def test_inner_layers_do_not_stand_in_for_seals(world):
    sealed, bare = server_with(world, [{}], seal=[COOKIE]), server_with(world, [{}])
    assert_served(fetch_with(world, sealed, [{}], *NEED_COOKIE))
    assert_refused(fetch_with(world, bare, [{}], *NEED_COOKIE), "path", "does not seal")
    assert requests(bare) == []


def test_local_programs_are_held_to_it(world):
    bare = world.server()
    options = ["--via", bare, *NEED_COOKIE]
    one, many = world.proxy(bare, *NEED_COOKIE), LocalProxy(world, *options)
    for done in (run("curl", "-si", f"http://{one}/"), many.curl("-i", URL)):
        assert b" 502 " in done.stdout and b"hopseal-check: path" in done.stdout.lower()
    result = run_program(world, options, "curl", "-s", URL)
    assert (result.code, result.error["check"]) == (PATH_REFUSED, "path")
    assert requests(bare) == []


def test_tunnels_are_held_to_it(world):
    with Target(echo) as target:
        server = world.server(tunnels=[str(target)], seal=["response-body"])
        client, socks = (
            forward(world, server, target, *NEED_BODY),
            local(world, "socks", server, *NEED_BODY),
        )
        with pytest.raises(OSError):
            converse(client)
        assert run("curl", "-s", "-x", f"socks5h://{socks}", f"http://{target}/").returncode
        for each in (client, socks):
            assert "does not seal" in each.tunnels()[0]["error"]["message"]
        assert requests(server) == []


def test_bytes_that_a_gateway_read_are_not_resumed(world):
    head = b'HTTP/1.1 200 OK\r\netag: "1"\r\ncontent-length: 99\r\n\r\n'
    with Origin(world.ca.server()) as origin:
        origin.script["/hello.txt"] = head + b"half"
        options = ["/hello.txt", "-o", "out", "-C", "-", "--allow-partial"]
        world.fetch(gateway(world, origin), *options)
    assert (world.folder / "out.part").read_bytes() == b"half"
    result = world.fetch(world.server(seal=[BODY]), *options, *NEED_BODY)
    assert "nothing shows that" in result.err
    assert (world.folder / "out").read_bytes() == HELLO


def test_a_part_that_cannot_be_sealed_is_a_mistake(world):
    for part, words in [
        ("cookie", "the forms are"),
        ("", "the forms"),
        ("request-header:*", "pattern"),
    ]:
        assert_exit(world.client("--require-sealed", part, URL), 2, "--require-sealed", words)
    config = world.write_config({"require-sealed": [BODY, "request-header:host"]})
    assert_exit(world.client("--config", config, URL), 2, f"{config}:4", "one connection")

    many = [f"--require-sealed=request-header:x-{number}" for number in range(33)]
    assert_exit(world.client(*many, URL), 2, "more than 32 parts")
    assert run(program("client"), "policy", *many[:32] * 2, URL).returncode == 0
