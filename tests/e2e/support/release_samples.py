"""Files for the release that use every key which it reads, in every place where it reads it.

middlebox(), server(), client() and policy() each give a list of files.
test_release_keys.py asks the release itself whether any is missing.
"""

import base64
import hashlib
import os
import pwd

from harness import ORIGIN, program, run
from nesting import keys_of
from release import succeed

TLS = {"min": "1.2", "max": "1.3", "ciphers": ["TLS_AES_128_GCM_SHA256"], "groups": ["X25519"]}
RESUMPTION = {"resumption": True, "ticket-lifetime": "1h", "early-data": True}
USER = pwd.getpwuid(os.geteuid()).pw_name


def crl_of(ca, *revoked):
    """The authority's list, renewed by its build."""
    succeed(program("middlebox", ca.build), "cert", "revoke", *revoked, "--ca", ca.prefix)
    return ca.prefix.with_suffix(".crl")


def pin_of(cert):
    key = run("openssl", "pkey", "-in", cert.key, "-pubout", "-outform", "DER").stdout
    return "sha256//" + base64.b64encode(hashlib.sha256(key).digest()).decode()


def staple_for(world, cert):
    index, staple, ca = world.file("index"), world.file("staple.der"), world.ca
    serial = succeed("openssl", "x509", "-in", cert.pem, "-noout", "-serial").strip().split("=")[1]
    index.write_text(f"V\t491231000000Z\t\t{serial}\tx\t/CN=x\n")
    succeed(
        "openssl", "ocsp", "-index", index, "-CA", ca.pem, "-rsigner", ca.pem, "-rkey", ca.key,
        "-issuer", ca.pem, "-cert", cert.pem, "-no_nonce", "-ndays", 1, "-noverify",
        "-respout", staple,
    )  # fmt: skip
    return staple


def stapled(world, cert):
    return {**keys_of(cert), "ocsp": staple_for(world, cert)}


def clients(world, auth):
    keys = {"client-ca": world.ca.pem, "client-auth": auth, "client-names": ["alice"]}
    return {**keys, "crl": crl_of(world.ca)}


def daemon():
    timeouts = ["handshake", "connect", "idle", "tunnel-idle", "drain-delay", "drain"]
    limits = ["connections", "per-ip", "unconfirmed", "streams", "header-bytes"]
    return {
        "version": 1,
        "listen": ["127.0.0.1:8443"],
        "workers": 2,
        "log": "daemon.log",
        "access-log": False,
        "admin": "127.0.0.1:9090",
        "user": USER,
        "proxy-protocol": {"from": ["127.0.0.0/8"]},
        "timeouts": dict(zip(timeouts, ["500ms", "5s", "1m", "1d", "0", "1h"], strict=True)),
        "limits": dict.fromkeys(limits, 1024),
    }


def middlebox(world):
    ca, site = world.ca.pem, world.ca.server()
    allow = ["request-header:*", "response-header:*", "response-body", "respond", "gateway"]
    block = {"path": "/a/*", "method": "GET", "ignore-case": True, "status": 301, "location": "/"}
    ask = {"url": "https://127.0.0.1:9000/", "copy": ["x-user"], "timeout": "1s"}
    terminate = {
        "names": [ORIGIN],
        "mode": "terminate",
        "from": ["127.0.0.0/8"],
        "next": "$sni",
        "next-allow": ["127.0.0.0/8"],
        "origin-ca": ca,
        "middlebox-ca": ca,
        "client-tls": TLS,
        "next-tls": TLS,
        "site-cert": site.pem,
        "site-key": site.key,
        "site-ocsp": staple_for(world, site),
        "send-proxy-protocol": True,
        "filters": [
            {"set-header": {"in": "request", "name": "x-a", "value": "$client_ip $client_name"}},
            {"add-header": {"in": "response", "name": "x-b", "value": "$origin $$"}},
            {"remove-header": {"in": "response", "name": "x-c"}},
            {"replace-body": {"in": "response", "find": "a", "with": "b"}},
            {"block": block},
            {"ask": {**ask, "ca": ca, "tls": TLS}},
        ],
    }
    hop = {"next": ["127.0.0.1:9443", "127.0.0.1:9444"]}
    routes = [
        terminate | clients(world, "optional") | RESUMPTION,
        {"names": ["a.test"], "stock-clients": "passthrough", **hop},
        {"names": ["b.test"], "stock-clients": "refuse", **hop},
        {"names": ["waf.test"], "mode": "peel", **clients(world, "require")},
        {"names": [ORIGIN], "mode": "passthrough", "inside": "waf.test", **hop},
        {"names": ["*"], "mode": "refuse"},
    ]
    cert = world.ca.middlebox(allow=allow, origins=["*"])
    return [daemon() | stapled(world, cert) | {"connect": {"ports": [443]}, "routes": routes}]


def server(world):
    def site(name, **keys):
        return world.site(names=[name], root=None, **keys)

    files = {
        "names": [ORIGIN],
        "root": world.www,
        "index": "hello.txt",
        "tls": TLS,
        "middlebox-ca": world.ca.pem,
        "endorse": [world.ca.middlebox().pem],
        "require": ["waf.test"],
        "unknown-middleboxes": "refuse",
        "witness": True,
    }
    layer = {**stapled(world, world.ca.server("h.test", "1.test")), "library": "gnutls", "tls": TLS}
    layers = [layer | clients(world, "require")]
    layers += [{**keys_of(world.ca.server("h.test", "2.test")), "library": "openssl"}]
    sites = [
        files | stapled(world, world.ca.server()) | clients(world, "optional") | RESUMPTION,
        site("a.test", backend="http://127.0.0.1:8080", backend_timeout="5s"),
        site("b.test", backend="h2c://127.0.0.1:8080", send_proxy_protocol=True),
        site("c.test", backend="unix:app.sock", unknown_middleboxes="accept"),
        site("d.test", backend="h2c+unix:app.sock"),
        site("e.test", backend="tcp://127.0.0.1:5432"),
        site("f.test", tunnels=["127.0.0.0/8:8000-8099", "*.a.test:443", "[::1]:*"]),
        site("g.test", tun={"address": "192.0.2.1/24"}, client_ca=world.ca.pem),
        site("h.test", tunnels=["127.0.0.1:5432"], layers=layers),
    ]
    return [daemon() | {"sites": sites}]


def client_layers(world):
    own = {"ca": world.ca.pem, "crl": crl_of(world.ca), "tls": TLS}
    return [
        {"name": "dmz.test", **keys_of(world.ca.client("branch")), **own},
        {"library": "gnutls", **keys_of(world.ca.client("app")), **own},
    ]


def client(world):
    return [{"layers": client_layers(world)}]


def policy(world):
    ca = world.ca.pem
    rules = {
        "tlsv1.2": True,
        "tls-max": "1.3",
        "ciphers": "ECDHE-ECDSA-AES128-GCM-SHA256",
        "tls13-ciphers": "TLS_AES_128_GCM_SHA256",
        "curves": "X25519:P-256",
        "verdicts": ["audited", "partial", "plain"],
        "require": ["waf.test"],
        "read-only": True,
        "witness": True,
        "distinct-suites": True,
        "cacert": ca,
        "middlebox-ca": ca,
        "layer-ca": ca,
        "crlfile": [crl_of(world.ca)],
        "cert-status": True,
        "pinnedpubkey": pin_of(world.ca.server()),
        "known-origins": "known-origins",
        "remember": "all",
        "second-path": "127.0.0.1:8444",
        "second-path-interface": "127.0.0.1",
        "second-path-proxy": "http://127.0.0.1:3128",
        "min-layers": 2,
        "layers": client_layers(world),
        "allow-key-log": False,
        "tunnel": "127.0.0.1:5432",
        "lend": {
            "users": [USER],
            "ports": [443],
            "server-keys": [keys_of(world.ca.server())],
            "client-key": keys_of(world.ca.client("alice")),
        },
    }
    # A section cannot have these beside `tlsv1.2` and `verdicts`.
    others = {"tlsv1.3": True, "require-audit": True, "allow-partial": False}
    origins = [{"names": [ORIGIN], **rules}, {"names": ["other.test"], **others}]
    programs = [
        {"path": "/bin/sh", **rules, "origins": origins},
        {"path": "/bin/cat", **others},
    ]
    return [
        {"version": 1, **rules, "origins": origins, "programs": programs},
        {"version": 1, **others},
    ]
