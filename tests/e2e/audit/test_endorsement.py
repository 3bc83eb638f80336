"""A site vouches for a middlebox of its own."""

import pytest
from certificates import cert_command, revoke
from configuration import site_error
from harness import HELLO, ORIGIN, Authority, Cert, free_port, run
from refusals import assert_logged, assert_refused

IN_RESPONSE = {"set-header": {"in": "response", "name": "via", "value": "cdn"}}
IN_REQUEST = {"set-header": {"in": "request", "name": "via", "value": "cdn"}}


@pytest.fixture
def cdn_ca(world):
    """An authority that nobody has as an anchor."""
    return Authority(world.file("cdn"), "CDN CA")


def fetch(world, via, *arguments):
    """As a client with no middlebox anchors."""
    url = f"https://{ORIGIN}/hello.txt"
    return world.client("--cacert", world.ca.pem, "--via", via, *arguments, url)


def parties(report):
    return [(party["name"], party["trust"]) for party in report["path"][:-1]]


def reissue(world, ca, holder, name, *allow):
    """What anyone with the key can do: write it another certificate."""
    made, request = Cert(world.file("cert")), world.file("csr")
    run("openssl", "req", "-new", "-key", holder.key, "-subj", "/CN=x", "-out", request)
    words = [word for permission in allow for word in ("--allow", permission)]
    words += ["--for", "*", "--csr", request, "--ca", ca.prefix, "--out", made.prefix]
    cert_command("middlebox", name, *words)
    made.key.write_bytes(holder.key.read_bytes())
    return made


def test_a_client_without_anchors_uses_an_endorsed_middlebox(world, cdn_ca):
    cert = cdn_ca.middlebox("cdn.test", ["response-header:via"])
    server = world.server(endorse=[cert.pem], middlebox_ca=None, unknown_middleboxes="refuse")
    cdn = world.middlebox(server, cert=cert, filters=[IN_RESPONSE])
    result = fetch(world, cdn, "-v")
    assert (result.out, result.report["verdict"]) == (HELLO, "audited"), result.err
    assert "endorsed by the server" in result.err
    assert parties(result.report) == parties(server.reports()[0]) == [("cdn.test", "endorsed")]


def test_a_backend_is_told(world, cdn_ca):
    cert, port = cdn_ca.middlebox("cdn.test"), free_port()
    world.nginx(f"listen 127.0.0.1:{port}; return 200 $http_hopseal_path;")
    server = world.server(endorse=[cert.pem], root=None, backend=f"http://127.0.0.1:{port}")
    assert fetch(world, world.middlebox(server, cert=cert)).out == b'"cdn.test";trust=endorsed'


def test_an_unendorsed_middlebox_is_refused_and_sent_nothing(world, cdn_ca):
    cert = cdn_ca.middlebox("cdn.test")
    server = world.server(endorse=[cert.pem])
    same_name = world.middlebox(server, cert=cdn_ca.middlebox("cdn.test", key_type="p384"))
    assert_refused(
        fetch(world, same_name),
        "middlebox-certificate",
        "the certificate of cdn.test is not trusted",
    )
    same_name.stop()
    assert "is not trusted" not in same_name.output.read_text()

    behind = world.middlebox(world.middlebox(server), cert=cert)
    assert_refused(
        fetch(world, behind),
        "middlebox-certificate",
        "middlebox 2 (waf.test): the certificate of waf.test is not",
    )
    stranded = world.middlebox(f"127.0.0.1:{free_port()}", cert=cert)
    assert_refused(
        fetch(world, stranded),
        "middlebox-certificate",
        "no middlebox CA is configured; no endorsement came",
    )


def test_an_endorsement_counts_only_from_the_origin(world, cdn_ca):
    cert = cdn_ca.middlebox("cdn.test")
    impostor = world.server(cert=cdn_ca.server(), endorse=[cert.pem])
    cdn = world.middlebox(impostor, cert=cert, origin_ca=cdn_ca.pem)
    assert_refused(fetch(world, cdn), "origin-certificate", "the server that endorses cdn.test")
    result = world.fetch(world.middlebox(cdn), "/hello.txt", "--cacert", cdn_ca.pem)
    assert_refused(result, "origin-certificate", "next hop", "the server that endorses cdn.test")


def test_a_middlebox_accepts_an_endorsed_next_hop(world, cdn_ca):
    cert = cdn_ca.middlebox("cdn.test")
    waf = world.middlebox(world.middlebox(world.server(endorse=[cert.pem]), cert=cert))
    result = world.fetch(waf, "/hello.txt", "--require", "waf.test")
    assert parties(result.report) == [("waf.test", "anchor"), ("cdn.test", "endorsed")]
    assert (result.out, waf.reports()[0]["path"][-1]["trust"]) == (HELLO, "endorsed")
    waf = world.middlebox(world.middlebox(world.server(), cert=cert))
    assert_refused(world.fetch(waf), "middlebox-certificate", "next hop")


@pytest.mark.parametrize("anchored", [False, True])
def test_the_endorsed_permissions_cap_it_at_both_ends(world, cdn_ca, anchored):
    endorsed = cdn_ca.middlebox("cdn.test", ["response-header:age", "request-body"])
    allow = ["request-header:*", "response-header:*", "respond"]
    greedy = reissue(world, world.ca if anchored else cdn_ca, endorsed, "cdn.test", *allow)
    server = world.server(endorse=[endorsed.pem])

    def through(one):
        return world.fetch(world.middlebox(server, cert=greedy, filters=[one]))

    result = through(IN_REQUEST)
    assert_refused(result, "permission")
    assert server.reports()[0]["error"]["check"] == "permission"
    result = through(IN_RESPONSE)
    assert (result.out, result.error["check"]) == (b"", "permission")
    assert_refused(
        through({"block": {"path": "/*", "status": 403}}), "record-source", "without permission"
    )
    result = through({"set-header": {"in": "response", "name": "age", "value": "1"}})
    assert (result.out, result.report["path"][0]["permissions"]) == (HELLO, ["response-header:age"])


def test_the_name_and_the_origins_are_the_endorsed_certificates(world, cdn_ca):
    endorsed = cdn_ca.middlebox("cdn.test")
    renamed = reissue(world, cdn_ca, endorsed, "bank.test")
    cdn = world.middlebox(world.server(endorse=[endorsed.pem]), cert=renamed)
    for peer in (cdn, world.middlebox(cdn, middlebox_ca=cdn_ca.pem)):
        assert_refused(world.fetch(peer), "middlebox-certificate", "only under the name cdn.test")

    narrow = cdn_ca.middlebox("cdn.test", origins=["other.test"])
    server = world.server(names=[ORIGIN, "other.test"], endorse=[narrow.pem])
    cdn = world.middlebox(server, cert=reissue(world, cdn_ca, narrow, "cdn.test"))
    assert_refused(fetch(world, cdn), "middlebox-certificate", "is not trusted")


def test_it_never_satisfies_require_or_stands_before_one(world, cdn_ca):
    cert = cdn_ca.middlebox("cdn.test")
    cdn = world.middlebox(world.middlebox(world.server(endorse=[cert.pem])), cert=cert)
    assert world.fetch(cdn).out == HELLO
    for name in ("cdn.test", "waf.test"):
        result = world.fetch(cdn, "/hello.txt", "--require", name)
        assert (result.out, result.error["check"]) == (b"", "path")
        assert "it is only endorsed" in result.err

    for name in ("cdn.test", "waf.test"):
        server = world.server(endorse=[cert.pem], require=[name])
        assert_refused(world.fetch(world.middlebox(world.middlebox(server, cert=cert))), "path")
        assert "it is only endorsed" in server.reports()[0]["error"]["message"]
    assert world.fetch(world.middlebox(world.middlebox(server), cert=cert)).out == HELLO


def test_it_is_never_a_gateway(world, cdn_ca):
    cert, site = cdn_ca.middlebox("cdn.test", ["gateway"]), world.ca.server(key_type="p384")
    server = world.server(endorse=[cert.pem])
    cdn = world.middlebox(server, cert=cert, site_cert=site.pem, site_key=site.key)
    assert world.curl(cdn).out != HELLO
    assert "gateway (cdn.test)" in server.reports()[0]["error"]["message"]
    assert_logged(server, "middlebox-certificate", "gateway (cdn.test)")
    before_nginx = world.middlebox(world.nginx(), cert=cert)
    assert_refused(
        fetch(world, before_nginx, "--allow-partial"), "middlebox-certificate", "is not trusted"
    )


def test_no_check_is_deferred_outside_a_channel(world, cdn_ca):
    result = fetch(world, world.nginx(cert=cdn_ca.middlebox(ORIGIN)))
    assert_refused(result, "origin-certificate", "is a middlebox's, not an origin's")


def test_revocation_outranks_it(world, cdn_ca):
    ca = Authority(world.file("known"), "Known CA")
    cert = ca.middlebox("cdn.test")
    crl = revoke(ca, cert.pem)
    lists = ["--crlfile", crl, "--crlfile", revoke(world.ca)]
    cdn = world.middlebox(world.server(endorse=[cert.pem]), cert=cert)
    for peer in (cdn, world.middlebox(cdn)):
        result = world.fetch(peer, "/hello.txt", "--middlebox-ca", ca.pem, *lists)
        assert_refused(result, "middlebox-certificate", "cdn.test was revoked")

    # A site that knows of the revocation endorses the key under no certificate.
    server = world.server(endorse=[cert.pem], middlebox_ca=ca.pem, crl=crl)
    thief = world.middlebox(server, cert=reissue(world, cdn_ca, cert, "cdn.test"))
    assert_refused(fetch(world, thief), "middlebox-certificate", "is not trusted")


def test_what_cannot_be_endorsed(world, cdn_ca):
    cert = cdn_ca.middlebox("cdn.test")
    for files, text in [
        ([world.ca.server().pem], "not a middlebox's certificate"),
        ([cdn_ca.middlebox(origins=["other.test"]).pem], "covers none of this site's names"),
        ([cert.pem] * 2, "endorsed twice"),
        ([cert.pem] * 33, "at most 32"),
    ]:
        assert text in site_error(world, endorse=files)
