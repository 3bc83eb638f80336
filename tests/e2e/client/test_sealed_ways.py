"""Every way through the client carries seals. Without them, the eavesdropper reads it all."""

import asyncio
import gzip
import random

import pytest
import websockets
from any_origin import LocalProxy, run_program
from dishonest import cheat
from harness import URL, run, wait_until
from nesting import inner_layers
from origins import gateway
from pooled import pooling
from sealed import ALL, FORM, LOGIN, PAGE, SECRETS, SET_COOKIE, assert_logged_in, readable, sealing
from tunnelling import Target, converse, echo, forward, local

pytestmark = pytest.mark.parametrize("seal", [ALL, []], ids=["sealed", "control"])
CURL = ["curl", "-sSi", *LOGIN]


def requiring(seal):
    return [f"--require-sealed={part}" for part in seal]


def assert_overheard(spy, seal, parts=ALL):
    recorded = spy.output.read_bytes()
    assert b":method" in recorded
    assert readable(recorded) == (set() if seal else set(parts))


def assert_ordinary(app, out):
    assert_logged_in(app.seen[-1])
    assert out.endswith(b"\r\n\r\n" + PAGE)
    assert f"set-cookie: {SET_COOKIE}\r\n".encode() in out.lower()
    assert f"content-length: {len(PAGE)}\r\n".encode() in out.lower()
    assert b"hopseal-sealed" not in out.lower()


def by_proxy(world, via, options):
    return run(*CURL, f"http://{world.proxy(via, *options)}/").stdout


def by_proxy_for_any_origin(world, via, options):
    return LocalProxy(world, "--via", via, *options).curl(*CURL[1:], URL).stdout


def by_run(world, via, options):
    return run_program(world, ["--via", via, *options], *CURL, URL).out


def by_gateway(world, via, _):
    return world.curl(gateway(world, via), "/", *CURL[1:]).out


@pytest.mark.parametrize("way", [by_proxy, by_proxy_for_any_origin, by_run, by_gateway])
def test_curl_logs_in(world, app, seal, way):
    spy = cheat(world, sealing(world, app, seal), "eavesdrop")
    assert_ordinary(app, way(world, spy, requiring(seal)))
    assert_overheard(spy, seal)


def test_pooled_segments(world, app, seal):
    waf = pooling(world, sealing(world, app, seal))

    def pooled():
        spy = cheat(world, waf, "eavesdrop")  # it serves one connection
        result = world.fetch(spy, "/", "-i", *LOGIN, *requiring(seal))
        assert_ordinary(app, result.out)
        assert_overheard(spy, seal)
        return result.report["segments"][-1].get("shared")

    wait_until(pooled, "a pooled segment")


def test_inner_layers_travel_as_a_body(world, app, seal):
    layers, options = inner_layers(world, 1)
    spy = cheat(world, sealing(world, app, seal, layers=layers), "eavesdrop")
    result = world.fetch(spy, "/", "-i", *LOGIN, *options, *requiring(seal))
    assert_ordinary(app, result.out)
    assert result.report["sealed"] == seal
    recorded = spy.output.read_bytes()
    assert readable(recorded) == set()
    assert (b"http/1.1" in recorded) == (not seal)  # the ALPN of the inner ClientHello


def test_forward(world, seal):
    data = FORM + random.Random(1).randbytes(300_000)
    with Target(echo) as target:
        spy = cheat(world, world.server(tunnels=[str(target)], seal=seal), "eavesdrop")
        client = forward(world, spy, target, *requiring(seal))
        assert converse(client, data) == data
    assert (client.tunnels()[0]["sealed"], client.tunnels()[0]["bytes"]) == (seal, len(data))
    assert_overheard(spy, seal, ["request-body"])


def test_socks(world, app, seal):
    server = sealing(world, app, seal, tunnels=[app.url.removeprefix("http://")])
    spy = cheat(world, server, "eavesdrop")
    client = local(world, "socks", spy, *requiring(seal))
    assert_ordinary(app, run(*CURL, "-x", f"socks5h://{client}", app.url).stdout)
    assert_overheard(spy, seal)


def test_a_websocket(world, seal):
    async def serve(peer):
        await peer.send(PAGE + await peer.recv() + peer.request_headers["cookie"].encode())

    async def talk():
        plain = {"compression": None}
        async with websockets.serve(serve, "127.0.0.1", 0, **plain) as backend:
            url = "http://{}:{}".format(*backend.sockets[0].getsockname())
            spy = cheat(world, world.server(root=None, backend=url, seal=seal), "eavesdrop")
            proxy = world.proxy(spy, *requiring(seal))
            fields = {"cookie": cookie.decode()}
            async with websockets.connect(f"ws://{proxy}/", extra_headers=fields, **plain) as peer:
                await peer.send(FORM)
                return spy, await peer.recv()

    cookie = SECRETS["request-header:cookie"]
    spy, answer = asyncio.run(asyncio.wait_for(talk(), 60))
    assert answer == PAGE + FORM + cookie
    assert_overheard(spy, seal, ["request-header:cookie", "request-body", "response-body"])


def test_a_download_is_resumed(world, app, seal):
    whole = bytes(100_000) + PAGE

    def answer(handler, seen):
        if seen.values("range") == ["bytes=70000-"] and seen.values("if-range") == ['"1"']:
            span = ("content-range", f"bytes 70000-{len(whole) - 1}/{len(whole)}")
            return handler.reply(206, whole[70000:], [("etag", '"1"'), span])
        head = f'HTTP/1.1 200 OK\r\netag: "1"\r\ncontent-length: {len(whole)}\r\n\r\n'
        handler.wfile.write(head.encode() + whole[:70000])
        wait_until(lambda: part.exists() and part.stat().st_size == 70000, "the first piece")
        return handler.hang_up()

    part = world.folder / "out.part"
    server = sealing(world, app, seal)
    spy = cheat(world, server, "eavesdrop")
    app.answer = answer
    options = ["/", "-o", "out", "-C", "-", *requiring(seal)]
    assert world.fetch(server, *options).report["verdict"] == "failed"
    assert world.fetch(spy, *options).report["status"] == 206
    assert (world.folder / "out").read_bytes() == whole
    assert_overheard(spy, seal, ["response-body"])


def test_a_compressed_body_is_decoded(world, app, seal):
    spy = cheat(world, sealing(world, app, seal), "eavesdrop")
    stored = gzip.compress(PAGE, compresslevel=0)
    app.answer = lambda handler, _: handler.reply(200, stored, [("content-encoding", "gzip")])
    assert world.fetch(spy, "/", "--compressed", *requiring(seal)).out == PAGE
    assert_overheard(spy, seal, ["response-body"])
