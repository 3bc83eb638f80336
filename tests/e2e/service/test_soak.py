"""Many channels, exchanges and aborts. These are the short forms: scripts/soak sizes the long."""

import gzip
import json
import os
import random
import re
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from aborting_relay import BODY_BYTES, STAGES, Cutter
from application import nginx_backends
from harness import BUILD, HELLO, RELEASE_BUILD, wait_until
from icap_peer import IcapPeer, icap
from inspectors import guarded, stock_request
from load import load, size
from operator_tools import Admin, reload
from pooled import pooling, warm

ROUNDS = 10  # the first two warm the allocator up
GROWTH_KIB = 1024
BATCH = 100  # channels in one load generator, whose callers poll for their turn to connect
CHANNEL_KIB = 128
STAMP = {"set-header": {"in": "response", "name": "x-seen", "value": "yes"}}
STAMPING = {"allow": ["response-header:x-seen", "gateway"], "filters": [STAMP]}


class Watched:
    """A middlebox that changes a field, before a server. Each has two workers."""

    def __init__(self, world, next_pool=None, **site):
        world.build = RELEASE_BUILD
        self.admins = [Admin(), Admin()]
        top = {"workers": 2, "log": os.devnull, "timeouts": {"idle": "1h", "handshake": "1m"}}
        self.server = world.server(top={"admin": self.admins[1], **top}, **site)
        top["admin"] = self.admins[0]
        self.waf = world.middlebox(self.server, top=top, next_pool=next_pool, **STAMPING)
        self.folders = [Path(f"/proc/{one.process.pid}") for one in (self.waf, self.server)]
        self.await_connections(0)
        self.samples = []

    def await_connections(self, count):
        for admin in self.admins:
            admin.expect("connections", count)

    def memory(self):
        """KiB that the middlebox and the server hold, the pages of files aside."""
        texts = [(folder / "status").read_text() for folder in self.folders]
        return [int(re.search(r"RssAnon:\s*(\d+)", text)[1]) for text in texts]

    def descriptors(self):
        return [len(os.listdir(folder / "fd")) for folder in self.folders]

    def sample(self, done):
        self.await_connections(0)
        self.samples.append((self.memory(), self.descriptors()))
        print(f"after {done}: KiB {self.samples[-1][0]}, descriptors {self.samples[-1][1]}")

    def await_descriptors(self, most):
        def few():
            return all(now <= then for now, then in zip(self.descriptors(), most, strict=True))

        wait_until(few, f"no more descriptors than {most}")

    def need_true_memory(self):
        if "libasan" in (self.folders[0] / "maps").read_text():
            pytest.skip("AddressSanitizer keeps freed memory: set HOPSEAL_RELEASE_BUILD")

    def check_flat(self):
        memory, descriptors = self.samples[1]
        self.await_descriptors(descriptors)
        self.need_true_memory()
        for first, last in zip(memory, self.samples[-1][0], strict=True):
            assert last - first < GROWTH_KIB, self.samples


def generator(world, via, *options, path="hello.txt"):
    command = [BUILD / "bench" / "bench-load", "--connect", via, "--ca", world.ca.pem]
    command += ["--path", f"/{path}", "--body", world.www / path, *options]
    return subprocess.Popen(list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def hold(world, via, count, holders):
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    for batch in (min(BATCH, left) for left in range(count, 0, -BATCH)):
        options = ["--connections", batch, "--requests", batch, "--per-connection", 1, "--hold"]
        holder = holders.enter_context(generator(world, via, *options))
        totals = json.loads(holder.stdout.readline())
        assert (totals["succeeded"], totals["connections"]) == (batch, batch)


def test_channels_are_held(world):
    count = size("HOPSEAL_CHANNELS", 300)
    path = Watched(world)
    assert world.fetch(path.waf).out == HELLO
    path.sample(1)
    memory, descriptors = path.samples[0]
    with ExitStack() as holders:
        hold(world, path.waf, count, holders)
        path.await_connections(count)
        assert world.fetch(path.waf).report["verdict"] == "audited"
        path.await_connections(count)
        each = [(now - then) / count for now, then in zip(path.memory(), memory, strict=True)]
        print(f"{count} held: KiB {path.memory()}, each {each}, descriptors {path.descriptors()}")
    path.await_connections(0)
    path.await_descriptors(descriptors)
    path.need_true_memory()
    assert max(each) < CHANNEL_KIB


def test_channels_are_held_on_pooled_segments(world):
    """A channel that comes while a worker's connections are full gets one of its own."""
    count = size("HOPSEAL_CHANNELS", 300)
    path = Watched(world, next_pool=True)
    memory = path.memory()

    def onward():
        established = f":{path.server.port:04X} 01 "
        return Path("/proc/net/tcp").read_text().count(established)

    with generator(world, path.waf, "--requests", 40, "--per-connection", 1) as process:
        assert not json.loads(process.stdout.read())["failed"]
    with ExitStack() as holders:
        hold(world, path.waf, count, holders)
        path.admins[0].expect("connections", count)
        assert path.admins[1].metrics()["connections"] >= count
        warm(world, path.waf, False, True)
        each = [(now - then) / count for now, then in zip(path.memory(), memory, strict=True)]
        print(f"{count} held: KiB {path.memory()}, each {each}, descriptors {path.descriptors()}")
        print(f"on {onward()} connections onward")
        assert count / 256 <= onward() < count / 4
    path.admins[0].expect("connections", 0)
    wait_until(lambda: onward() <= 4 + count / 100, "only pooled connections to be left")
    print(f"of which {onward()} were pooled")
    path.need_true_memory()
    assert max(each) < CHANNEL_KIB


def test_exchanges_leave_nothing_behind(world):
    share = size("HOPSEAL_EXCHANGES", 20_000) // ROUNDS
    path = Watched(world)
    for turn in range(1, ROUNDS + 1):
        options = ["--connections", 4, "--streams", 16, "--requests", share]
        with generator(world, path.waf, *options) as process:
            assert json.loads(process.stdout.read())["succeeded"] == share
        path.sample(turn * share)
    path.check_flat()


def test_aborts_leave_nothing_behind(world):
    share = size("HOPSEAL_ABORTS", 1000) // ROUNDS
    (world.www / "stalls").write_bytes(bytes(4 * BODY_BYTES))
    stall = f"access_log off; location /stalls {{ limit_rate_after {BODY_BYTES}; limit_rate 1; }}"
    path = Watched(world, root=None, backend=nginx_backends(world, stall)["unix"])
    # Handshakes touch the pages of a fixed table, the one that a second path consults.
    options = ["--connections", 4, "--requests", 1000, "--per-connection", 1]
    with generator(world, path.waf, *options) as process:
        assert not json.loads(process.stdout.read())["failed"]
    targets = [path.waf, path.server]
    with closing(Cutter(targets, size("HOPSEAL_SEED", 1))) as cutter:
        for turn in range(1, ROUNDS + 1):
            options = ["--connections", min(48, share // 6), "--requests", share]
            with generator(world, cutter, *options, path="stalls") as process:
                cutter.run(process)
                assert json.loads(process.stdout.read())["failed"] == share
            path.sample(turn * share)
    print(sorted(cutter.cuts.items()))
    assert (cutter.cuts.total(), len(cutter.cuts)) == (share * ROUNDS, 2 * len(STAGES))
    path.check_flat()
    assert world.fetch(path.waf).out == HELLO


def test_workers_share_rates_scanners_and_the_spool(world, app):
    """For ThreadSanitizer too: bodies that are spooled, decoded and compared, across reloads."""
    body = gzip.compress(random.Random(1).randbytes(300_000))
    with IcapPeer() as peer, ThreadPoolExecutor(4) as clients:
        peer.answer = lambda call: call.rewrite()
        filters = {"limit": {"rate": "1000/s"}}, icap("request", peer), icap("response", peer)
        box = guarded(world, app, *filters, top={"workers": 3})
        request = world, box, "POST", "/", body, {"Content-Encoding": "gzip"}
        for _ in range(size("HOPSEAL_RELOADS", 3)):
            answers = [clients.submit(stock_request, *request) for _ in range(6)]
            reload(box)
            assert all(answer.result().body == body for answer in answers)


def test_workers_share_gateways_and_backends_across_reloads(world):
    """What ThreadSanitizer watches: every kind of client, while configurations come and go."""
    backends, site, admins = nginx_backends(world, "access_log off;"), world.ca.server(), []

    def top():
        admins.append(Admin())
        log = f"{admins[-1].port}.log"
        return {"workers": 3, "admin": admins[-1], "log": log, "limits": {"per-ip": 1000}}

    def rotate_and_reload(daemon, admin):
        log = world.folder / f"{admin.port}.log"
        assert admin.metrics()["reload_success"] == 1
        log.unlink()
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(lambda: log.exists() and b'"reloaded"' in log.read_bytes(), "a reload")

    files = world.server(top=top())
    old = world.server(top=top(), root=None, backend=backends["http"])
    new = world.server(top=top(), root=None, backend=backends["h2c"])
    hops = [str(files), str(old), str(new)]
    stock = {"site_cert": site.pem, "site_key": site.key}
    waf = world.middlebox(None, next=hops, top=top(), **STAMPING, **stock)
    with ExitStack() as stack:
        loads = [
            stack.enter_context(load(world, via, protocol=protocol))
            for via, protocol in [(waf, "audited"), (waf, "h2"), (waf, "http/1.1"), (old, "h2")]
        ]
        for _ in range(size("HOPSEAL_RELOADS", 3)):
            for daemon, admin in zip((files, old, new, waf), admins, strict=True):
                rotate_and_reload(daemon, admin)
            assert world.curl(waf).out == HELLO
    assert all(totals["succeeded"] and not totals["failed"] for totals in loads), loads


def test_workers_share_pooled_routes_across_reloads(world):
    """For ThreadSanitizer: a gateway and a middlebox that both pool, and replace connections."""
    top, site = {"workers": 3, "limits": {"per-ip": 1000}}, world.ca.server()
    server = world.server(top=top)
    far = pooling(world, server, name="far.test", top=top)
    near = pooling(world, far, top=top, site_cert=site.pem, site_key=site.key, **STAMPING)
    options = ["--connections", 4, "--per-connection", 1, "--requests", 24]
    for _ in range(size("HOPSEAL_RELOADS", 3) // 3 or 1):
        for daemon in (server, far, near):
            loads = [generator(world, near, *options, "--protocol", p) for p in ("audited", "h2")]
            reload(daemon)
            for process in loads:
                assert json.loads(process.communicate()[0])["succeeded"] == 24
        warm(world, near, False, True, True)
