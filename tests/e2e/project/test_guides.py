"""Each guide's commands run, and print what it shows."""

import json
import re

import pytest
from harness import HELLO, ROOT, json_lines, program, run, wait_until
from refusals import assert_logged, assert_refused

GUIDES = ROOT / "docs" / "guide"
# These need a stand-in for something of the reader's, or have more to check.
WITH_A_TEST_BELOW = {
    "add-a-middlebox.md",  # in a file of its own
    "protect-a-site.md",
    "inspect-outgoing-traffic.md",
    "nest-layers.md",
    "replace-ssl-bump.md",
    "rotate-a-ca.md",  # in a file of its own
    "run-a-django-site.md",  # in test_django_site.py
    "run-a-firewall.md",
    "scan-downloads.md",
}


@pytest.mark.parametrize(
    "name", sorted({page.name for page in GUIDES.glob("*.md")} - WITH_A_TEST_BELOW)
)
def test_a_guide_works_as_written(reader, name):
    reader.follow(name)


@pytest.mark.parametrize(
    "block",
    [
        "```sh\ntrue\nfalse\n```",
        "```sh\nfalse &\n```",
        "```console\n$ echo one\ntwo\n```",
        "```console\n$ echo one; echo two\none\n```",
        "```console\n$ echo 'curl: (35) no'\ncurl: (35) …\n```",
        "```yaml\nlisten: 8443\n```",
        "```sh root\ntrue\n```",
        "```yaml\n# /etc/hopseal/server.yaml\n```",
        "    true",
    ],
)
def test_a_guide_that_is_wrong_or_untested_fails(reader, tmp_path, block):
    (page := tmp_path / "guide.md").write_text(block + "\n")
    with pytest.raises(AssertionError):
        reader.follow(page)


def test_an_edge_firewall_before_an_api(world, reader):
    reader.follow("protect-a-site.md")
    edge, server = reader.address(8443), reader.address(9443)
    ca, api = world.folder / "ca.pem", "api.example.com"

    def curl(via, path, *more):
        return world.curl(via, path, "--cacert", ca, *more, origin=api)

    browser = curl(edge, "/v1", "-i", "-H", "X-Forwarded-For: 192.0.2.9").out
    assert b"\r\n\r\npartial 127.0.0.1" in browser and b"192.0.2.9" not in browser
    assert b"nginx" not in browser
    assert curl(edge, "/v1/../admin/users", "--path-as-is").out.startswith(b"403")
    assert curl(server, "/admin/users").code == 35
    assert_logged(reader.daemon("server"), "path", "the peer is a stock client", count=2)

    ours = world.client("--cacert", ca, "--middlebox-ca", ca, "--via", edge, f"https://{api}/v1")
    assert ours.out.startswith(b"audited 127.0.0.1")
    assert {change["field"] for change in ours.report["modifications"]} == {
        "x-forwarded-for",
        "server",
    }


def test_egress_inspection_with_a_site_passed_through(world, reader):
    cert = world.ca.server("bank.example", "news.example")
    internet = world.nginx('index hello.txt; add_header seen "[$http_referer]";', cert=cert)
    # One nginx stands for every site, and the test's CA for the system's.
    reader.edits = {"next: $sni": f"next: {internet}"}
    reader.environment |= dict.fromkeys(["SSL_CERT_FILE", "CURL_CA_BUNDLE"], str(world.ca.pem))
    reader.follow("inspect-outgoing-traffic.md")
    common = ["--cacert", world.ca.pem, "-x", reader.address(3128), "-i", "-H", "Referer: home"]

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
    assert_logged(reader.daemon("middlebox"), "verdict", "no site-cert for a stock client", count=2)
    assert_refused(ours("x.ads.example"), "connection", "403")
    assert_logged(reader.daemon("middlebox"), "route", "x.ads.example refuses connections")


def test_an_office_without_ssl_bump(world, reader):
    cert = world.ca.server("bank.example", "news.example")
    internet = world.nginx("index hello.txt;", cert=cert)
    reader.edits = {
        "next: $sni": f"next: {internet}",
        "/usr/bin/hopseal-client": str(program("client")),
    }
    reader.environment |= dict.fromkeys(["SSL_CERT_FILE", "CURL_CA_BUNDLE"], str(world.ca.pem))
    reader.follow("replace-ssl-bump.md")
    assert (world.folder / "page.html").read_bytes() == HELLO

    home = world.folder / "ann"
    authority = (home / ".config/hopseal/local.pem").read_text()
    assert reader.shell("HOME=$PWD/ann sh desk-setup.sh").returncode == 0  # At the next login.
    stored = run("certutil", "-d", f"sql:{home}/.pki/nssdb", "-L", "-n", "hopseal-local", "-a")
    assert stored.stdout.decode().split() == authority.split()
    firefox = json.loads((world.folder / "firefox.json").read_text())["policies"]
    (name,) = firefox["Certificates"]["Install"]
    assert (home / ".mozilla/certificates" / name).read_text() == authority
    chromium = json.loads((world.folder / "chromium.json").read_text())["ProxySettings"]
    assert chromium["ProxyServer"] == "https=" + firefox["Proxy"]["SSLProxy"]

    done = reader.shell("XDG_RUNTIME_DIR=$PWD systemd-analyze --user verify hopseal-proxy.service")
    assert done.returncode == 0 and "hopseal" not in done.stdout, done.stdout


def test_a_firewall_with_the_core_rule_set(world, reader):
    reader.follow("run-a-firewall.md")
    ca, shop = world.folder / "ca.pem", "shop.example.com"
    around = world.curl(reader.address(9443), "/login", "--cacert", ca, origin=shop)
    assert around.code == 35

    def requests():
        return re.findall(r'"(\w+ /\w*) HTTP', (world.folder / "app.log").read_text())

    assert wait_until(requests, "nginx's log") == ["POST /login"]


def test_a_proxy_that_scans_downloads(world, reader):
    marker = re.search(r"the text `(.+?)`", (GUIDES / "scan-downloads.md").read_text())[1]
    # Past the 5 MB at which c-icap would by default stop scanning.
    (world.www / "marked.txt").write_text("Some text.\n" * 500_000 + marker)
    site = world.nginx(cert=world.ca.server("files.example"))
    reader.edits = {"next: $sni": f"next: {site}"}
    reader.environment["SSL_CERT_FILE"] = str(world.ca.pem)
    reader.follow("scan-downloads.md")
    assert (world.folder / "hello.txt").read_bytes() == HELLO
    assert not (world.folder / "marked.txt").exists()


def test_a_database_over_three_layers_with_the_outermost_peeled(world, reader):
    reader.follow("nest-layers.md")
    assert run("redis-cli", "-p", reader.ports[6379], "get", "key").stdout == b"value\n"

    tunnel = wait_until(lambda: json_lines(world.folder / "report.json"), "the tunnel's report")[0]
    assert tunnel["verdict"] == "audited"
    assert [(layer["name"], layer["library"]) for layer in tunnel["layers"]] == [
        ("dmz.example.com", "openssl"),
        ("db.example.com", "gnutls"),
    ]
