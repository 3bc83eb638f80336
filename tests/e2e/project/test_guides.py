"""Runs the worked examples of docs/adoption.md: its commands, and its files with other ports."""

from harness import HELLO, free_port, run
from worked_examples import make_certificates, start


def test_an_edge_firewall_before_an_api(world):
    make_certificates(world, "edge")
    port = free_port()
    reply = 'return 200 "$http_hopseal_verdict $http_x_forwarded_for";'
    world.nginx(f"listen 127.0.0.1:{port}; location / {{ {reply} }}")
    server = start(world, "edge", "server", {":8080": f":{port}"})
    edge = start(world, "edge", "middlebox", {":9443": f":{server.port}"})
    ca, api = world.folder / "ca.pem", "api.example.com"

    def curl(via, path, *more):
        return world.curl(via, path, "--cacert", ca, *more, origin=api)

    browser = curl(edge, "/v1", "-i", "-H", "X-Forwarded-For: 192.0.2.9").out
    assert b"\r\n\r\npartial 127.0.0.1" in browser and b"192.0.2.9" not in browser
    assert b"nginx" not in browser
    assert curl(edge, "/v1/../admin/users", "--path-as-is").out.startswith(b"403")
    assert curl(server, "/admin/users").code == 35

    ours = world.client("--cacert", ca, "--middlebox-ca", ca, "--via", edge, f"https://{api}/v1")
    assert ours.out.startswith(b"audited 127.0.0.1")
    assert {change["field"] for change in ours.report["modifications"]} == {
        "x-forwarded-for",
        "server",
    }


def test_egress_inspection_with_a_site_passed_through(world):
    make_certificates(world, "egress")
    cert = world.ca.server("bank.example", "news.example")
    internet = world.nginx('add_header seen "[$http_referer]";', cert=cert)
    # One nginx stands for every site, and the test's CA for the system's.
    changes = {
        "next: $sni\n    filters": f"next: {internet}\n    origin-ca: {world.ca.pem}\n    filters",
        "next: $sni": f"next: {internet}",
    }
    proxy = start(world, "egress", "middlebox", changes)
    common = ["--cacert", world.ca.pem, "-x", proxy, "-i", "-H", "Referer: home"]

    def ours(host):
        trust = ["--middlebox-ca", world.folder / "ca.pem", "--allow-partial"]
        return world.client(*common, *trust, f"https://{host}/hello.txt")

    def curl(host):
        return run("curl", "-s", *common, f"https://{host}/hello.txt").stdout

    news, bank = ours("news.example"), ours("bank.example")
    assert news.report["verdict"] == "partial" and b"seen: []" in news.out
    assert bank.report["verdict"] == "plain" and b"seen: [home]" in bank.out
    assert curl("bank.example").endswith(HELLO)
    assert HELLO not in curl("news.example")
    assert "403" in ours("x.ads.example").err
