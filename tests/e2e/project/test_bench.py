"""The benchmarks still run and still check what they fetch. Nothing here asserts a time."""

import json
import shutil
import socket
import subprocess
import sys
from xml.etree import ElementTree

import pytest
from harness import BUILD, ROOT

sys.path.insert(0, str(ROOT / "bench"))
from hopbench import haproxy, load, mitmproxy, network, nginx, ours, publish, scanner  # noqa: E402
from hopbench.experiments import EXPERIMENTS, firewall, local_proxy, scan_memory  # noqa: E402
from hopbench.lab import LOOPBACK, Address, Daemon, Lab  # noqa: E402
from hopbench.process import BenchError  # noqa: E402
from hopbench.results import Result, Row  # noqa: E402


@pytest.fixture
def lab():
    with Lab(BUILD, rounds=1, scale=0.001) as lab:
        yield lab


DELAYED = ["resumption", "round-trips", "second-path", "sockets"]
INSPECTED = ["firewall", "scanning"]


@pytest.mark.parametrize(
    "name",
    [
        "audits",
        "client",
        "connections",
        "gateway",
        "passthrough",
        "run-start",
        "static-files",
        "summary",
        *DELAYED,
        *INSPECTED,
    ],
)
def test_an_experiment_gives_figures(lab, name):
    if name in DELAYED and not network.available():
        pytest.skip("delayed links need root and /dev/net/tun")
    rows = EXPERIMENTS[name].run(lab).rows
    assert rows
    assert all(len(row.ratios()) == 1 for row in rows)


def test_the_load_generator_posts_its_form_where_the_rules_see_it(lab):
    origin = nginx.origin(lab, extra=firewall.APPLICATION)
    peer = nginx.firewall(lab, origin, firewall.rules(lab))
    load.Load(1, 2, protocol="h2", options=("--form", firewall.FORM)).run(lab, peer)
    with pytest.raises(BenchError, match="the status is 403"):
        load.Load(1, 1, protocol="h2", options=("--form", firewall.ATTACK)).run(lab, peer)


def test_a_proxy_that_inspects_nothing_is_not_measured(lab):
    bare = nginx.http(lab, nginx.origin(lab))
    page = firewall.page(lab, "shop.html", firewall.PARAGRAPH)
    with pytest.raises(BenchError, match="an attack in a query with 200"):
        firewall.check_refusals(lab, "nginx", bare, page, page)
    scanner.prepare(lab, 1000)
    unused = scanner.Scanner("", "", lab.write("log", ""))
    with pytest.raises(BenchError, match="got the status 200"):
        unused.check_refusal(lab, bare, 1000, trickles=True)


def test_the_local_proxies_open_tls_and_verify_the_origin(lab):
    origin = nginx.origin(lab)
    with Lab(BUILD, rounds=1, scale=1) as other:
        stranger = nginx.origin(other)
        peer = mitmproxy.start(lab, origin)
        for proxy in ours.local_proxy(lab, origin), local_proxy.audited(lab, origin), peer:
            for protocol in "h2", "http/1.1":
                assert load.cpu_seconds(lab, proxy, load.Load(3000, 2, protocol=protocol)) > 0
        other.file(3000).write_bytes(lab.file(3000).read_bytes())
        misled = ours.local_proxy(lab, stranger), load.opened_by(lab, peer, str(stranger.address))
        for proxy in misled:
            with pytest.raises(BenchError, match="the status is 502"):
                load.Load(3000, 1, protocol="http/1.1").run(lab, proxy)


def test_the_peak_of_memory_is_taken_over_scanned_downloads(lab, monkeypatch):
    monkeypatch.setattr(scan_memory, "DOWNLOADS", 4)
    assert 0 < scan_memory.trial(lab) < scan_memory.BUDGET_MIB


@pytest.mark.parametrize("protocol", ["audited", "h2", "http/1.1"])
def test_the_load_generator_counts_good_and_bad_answers(lab, protocol):
    def outcome(hop, *options):
        work = load.Load(3000, 6, 2, 2, protocol, ("--per-connection", "2", *options))
        command = [str(word) for word in work.command(lab, hop)]
        done = subprocess.run(command, capture_output=True, timeout=60)
        counts = json.loads(done.stdout)
        return done.returncode, counts["succeeded"], counts["failed"]

    hop = ours.relay(lab, ours.server(lab)) if protocol == "audited" else nginx.origin(lab)
    body, wrong = lab.file(3000).read_bytes(), lab.folder / "wrong"
    assert outcome(hop) == (0, 6, 0)
    for expected in body[::-1], body[:-1], body + b"x":
        wrong.write_bytes(expected)
        assert outcome(hop, "--body", wrong) == (1, 0, 6)
    assert outcome(hop, "--ca", lab.certificate("ca", "stranger")) == (1, 0, 6)


@pytest.mark.parametrize("proxy", [haproxy.reencrypting, nginx.http])
def test_a_peer_dials_onward_with_the_group_that_hopseal_uses(lab, proxy):
    one_x25519_share = bytes.fromhex("0033 0026 0024 001d 0020")
    with socket.create_server((LOOPBACK.ip, 0)) as origin:
        origin.settimeout(30)
        peer = proxy(lab, Daemon(Address(LOOPBACK, origin.getsockname()[1]), 0))
        lab.spawn(load.Load(1, 1, protocol="http/1.1").command(lab, peer))
        with origin.accept()[0] as onward:
            assert one_x25519_share in onward.recv(4096)


@pytest.mark.parametrize(("proxy", "onward"), [(haproxy.pooling, 1), (haproxy.reencrypting, 3)])
def test_only_the_pooling_haproxy_shares_a_connection_onward(lab, proxy, onward):
    origin = nginx.origin(lab)
    peer = proxy(lab, origin)
    protocol = "h2" if proxy is haproxy.pooling else "http/1.1"
    stay = load.Load(1, 1, protocol=protocol, options=("--per-connection", "1", "--hold"))
    for _ in range(3):
        assert json.loads(lab.spawn(stay.command(lab, peer)).announcement())["succeeded"] == 1
    assert origin.connections() == onward


def test_a_middlebox_that_does_not_pool_is_not_measured_as_pooled(lab):
    server = ours.server(lab)
    with pytest.raises(BenchError, match="are not pooled"):
        ours.await_pooling(lab, [ours.relay(lab, server), server])


@pytest.mark.parametrize("proxy", [haproxy.pooling, nginx.http])
def test_a_peer_resumes_with_its_clients(lab, proxy):
    assert load.per_returning_client(lab, proxy(lab, nginx.origin(lab)))() > 0


def test_the_readme_repeats_the_saved_figures(tmp_path):
    shutil.copytree(ROOT / "bench" / "results", tmp_path / "bench" / "results")
    (tmp_path / "README.md").write_text("<!-- bench headlines -->\nold\n<!-- end headlines -->\n")
    publish.write_headlines(tmp_path)
    assert (tmp_path / "README.md").read_text() in (ROOT / "README.md").read_text()


def test_writing_replaces_only_that_experiments_table(tmp_path):
    (tmp_path / "docs" / "reference").mkdir(parents=True)
    page = tmp_path / "docs" / "reference" / "performance.md"
    shutil.copy(ROOT / "docs" / "reference" / "performance.md", page)
    for name in EXPERIMENTS:
        publish.write(tmp_path, name, Result([Row("Old", "s", [1], "peer", [2], at_most=1)]))
    publish.write(tmp_path, "bulk", Result([Row("A < B", "s", [3, 4, 9], "peer", [2] * 3, 1.5)]))
    text = page.read_text()
    assert text.count("≤ 1: met") == len(EXPERIMENTS) - 1
    assert "| 2.00  | 1.50 to 4.50 | ≤ 1.5: **missed** |" in text
    results = tmp_path / "bench" / "results"
    assert json.loads((results / "bulk.json").read_text())["rows"][0]["ours"] == [3, 4, 9]
    assert "A < B ÷ peer" in ElementTree.parse(results / "bulk.svg").getroot().itertext()
