"""The cert commands, the files that they read, and what stock TLS programs make of the result."""

import re
import resource
import signal
import socket
import ssl
from pathlib import Path

import pytest
from certificates import as_client, cert_command, openssl
from harness import HELLO, ORIGIN, Authority, Cert, run

KEY_TYPES = ["p256", "p384", "ed25519", "rsa"]


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def files():
    return sorted(path.name for path in Path().iterdir())


def python_accepts(ca, server):
    context = ssl.create_default_context(cafile=ca.pem)
    context.verify_flags |= ssl.VERIFY_X509_STRICT
    with socket.create_connection(("127.0.0.1", server.port), 30) as raw:
        try:
            context.wrap_socket(raw, server_hostname=ORIGIN).close()
        except ssl.SSLCertVerificationError:
            return False
    return True


def gnutls_verdict(ca, leaf):
    purpose = ["--verify-hostname", ORIGIN, "--verify-purpose", "1.3.6.1.5.5.7.3.1"]
    trust = ["--load-ca-certificate", ca.pem]
    return run("certtool", "--verify", *trust, *purpose, "--infile", leaf.pem, text=True)


@pytest.mark.parametrize("key_type", KEY_TYPES)
def test_stock_programs_accept_a_chain(world, key_type):
    kind = ["--key-type", key_type]
    cert_command("ca", "Sub CA", "--ca", world.ca.prefix, "--out", "sub", *kind)
    cert_command("server", ORIGIN, "--ca", "sub", "--out", "origin", *kind)
    leaf = Cert(world.folder / "origin")
    assert leaf.pem.read_text().count("BEGIN CERTIFICATE") == 2
    nginx = world.nginx(cert=leaf)
    assert world.curl(nginx).out == HELLO
    assert python_accepts(world.ca, nginx)
    assert gnutls_verdict(world.ca, leaf).returncode == 0


def test_stock_programs_refuse_a_middlebox_as_the_origin(world):
    middlebox = world.ca.middlebox(ORIGIN)
    nginx = world.nginx(cert=middlebox)
    result = world.curl(nginx)
    assert result.code == 60 and "critical extension" in result.err
    assert not python_accepts(world.ca, nginx)
    verdict = gnutls_verdict(world.ca, middlebox)
    assert verdict.returncode != 0 and "critical extension" in verdict.stdout


def test_nginx_accepts_a_client_and_not_a_middlebox(world):
    nginx = world.nginx(f"ssl_client_certificate {world.ca.pem}; ssl_verify_client on;")
    for leaf, code in [(world.ca.client("Zoë Example"), 0), (world.ca.middlebox(), 22)]:
        result = world.curl(nginx, "/hello.txt", "-f", *as_client(leaf))
        assert result.code == code


def test_show_gives_the_grant(authority):
    grant = [
        "--for",
        "A.Test.",
        "--for",
        "*.b.test",
        "--allow",
        "response-header:Via",
        "--allow",
        "respond",
    ]
    about = ["--service", "pare-feu réseau", "--url", "https://waf.test/about"]
    cert_command("middlebox", "WAF.test", "--ca", authority.pem, "--out", "waf", *grant, *about)
    shown = " ".join(cert_command("show", "waf.pem").split())
    assert shown.startswith("waf.test kind middlebox names waf.test issuer Test CA")
    assert shown.endswith(
        "service pare-feu réseau url https://waf.test/about "
        "origins a.test *.b.test permissions response-header:via respond"
    )


def test_names_days_and_key_mode(authority):
    long = "a" * 60 + "." + "b" * 60 + ".test"
    names = [long, "*.c.test", "127.0.0.1", "[::1]"]
    cert_command("server", *names, "--ca", authority.prefix, "--out", "s", "--days", "2", umask=0)
    assert f"{long}, *.c.test, 127.0.0.1, ::1" in cert_command("show", "s.pem")
    openssl("verify", "-x509_strict", "-CAfile", authority.pem, "-verify_ip", "::1", "s.pem")
    for hours, code in [(47, 0), (49, 1)]:
        assert run("openssl", "x509", "-in", "s.pem", "-checkend", hours * 3600).returncode == code
    assert Path("s.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("existing", ["ca.pem", "ca.key"])
def test_nothing_is_overwritten_or_half_written(existing):
    Path(existing).write_text("mine")
    assert f"{existing} already exists" in cert_command("ca", "CA", "--out", "ca", code=2)
    assert (files(), Path(existing).read_text()) == ([existing], "mine")


def test_a_failed_write_leaves_no_file():
    def fit_the_certificate_but_not_the_key():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))

    arguments = ["ca", "CA", "--out", "ca", "--key-type", "rsa"]
    error = cert_command(*arguments, code=1, preexec_fn=fit_the_certificate_but_not_the_key)
    assert "cannot write ca.key" in error and files() == []


def test_a_request_gives_only_its_key(authority):
    claims = ["-subj", "/CN=other.test", "-addext", "subjectAltName=DNS:other.test"]
    new_key = ["-newkey", "ed25519", "-noenc", "-keyout", "own"]
    request = openssl("req", "-new", *new_key, *claims, "-outform", "DER")
    Path("bad.csr").write_bytes(request[:-1] + bytes([request[-1] ^ 1]))
    Path("der.csr").write_bytes(request)
    openssl("req", "-in", "der.csr", "-inform", "DER", "-out", "pem.csr")
    issue = ["server", ORIGIN, "--ca", authority.prefix, "--out", "s", "--csr"]
    assert "signature does not verify" in cert_command(*issue, "bad.csr", code=2)
    cert_command(*issue, "pem.csr")
    assert "s.key" not in files()
    assert b"other.test" not in openssl("x509", "-in", "s.pem", "-text")
    public = openssl("pkey", "-in", "own", "-pubout")
    assert openssl("x509", "-in", "s.pem", "-pubkey", "-noout") == public


@pytest.mark.parametrize(
    ("words", "error"),
    [
        ("sever a.test", 'unknown command "cert sever"'),
        ("server", "NAME is missing"),
        ("server a.test --bogus", 'unknown option "--bogus"'),
        ("server a.test --days", "--days needs a value"),
        ("server a.test --days 0", '--days "0"'),
        ("server a.test --key-type dsa", '--key-type "dsa"'),
        ("server a.test:443", '"a.test:443" is not a host name'),
        ("server a.test --allow respond", '--allow is only for "cert middlebox"'),
        ("server a.test --csr x --key-type rsa", "cannot go with --csr"),
        ("client a b", '"b" is a second NAME'),
        ("middlebox m.test", "--for ORIGIN is missing"),
        ("middlebox *.m.test --for *", '"*.m.test" cannot name a middlebox'),
        ("middlebox m.test --for https://a.test", '--for "https://a.test"'),
        (
            "middlebox m.test --for * --allow body",
            '"body" is not a permission; the forms are',
        ),
        ("middlebox m.test --for * --allow request-header:x-*", "is not a permission"),
        (
            "middlebox m.test --for * --allow request-header::status",
            "is not a permission",
        ),
        ("middlebox m.test --for * --service \x1b[2J", r'"\x1b[2J" is not printable'),
        ("middlebox m.test --for * --url " + "u" * 513, "longer than 512 bytes"),
        ("middlebox m.test" + " --for=*" * 257, "at most 256 times"),
    ],
    ids=lambda value: value[:40],
)
def test_bad_usage(authority, words, error):
    command, *rest = words.split()
    assert error in cert_command(command, "--ca", authority.prefix, "--out", "x", *rest, code=2)
    assert files() == []


def test_only_a_ca_issues(authority):
    error = cert_command("client", "a", "--ca", authority.server().prefix, "--out", "x", code=2)
    assert "is not a CA certificate" in error


def test_help():
    assert (
        "--key-type"
        in cert_command("--help")
        == cert_command("server", "--help")
        == cert_command(code=2)
    )


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    """The PEM texts of a CA two steps below its root: itself, its issuer, the root and its key."""
    root = Authority(tmp_path_factory.mktemp("issuer"))
    middle, last = root.issue("ca", "Middle"), Cert(root.prefix.with_name("last"))
    cert_command("ca", "Last", "--ca", middle.prefix, "--out", last.prefix)
    own = last.pem.read_text().removesuffix(middle.pem.read_text())
    return own, middle.pem.read_text(), root.pem.read_text(), last.key.read_text()


def issue_with(chain, key, code=0):
    """Uses these as a CA's files. Returns the chain that it hands on, or the error."""
    for name, contents in [("in.pem", chain), ("in.key", key)]:
        Path(name).write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    error = cert_command("server", ORIGIN, "--ca", "in", "--out", "out", code=code)
    return error if code else Path("out.pem").read_text().split("-----END CERTIFICATE-----\n", 1)[1]


SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "blanks": lambda text: ("\t" + text.replace("\n", " \xa0\n\n  ")).encode(),
    "one line": lambda text: text.replace("\n", " ").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "comments": lambda text: f"Bag Attributes\n  friendlyName: é\n# -----\n{text}done\n".encode(),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_files_as_people_save_them(issuer, form):
    own, middle, _, key = issuer
    save = SAVED_AS[form]
    assert issue_with(save(own) + save(middle), save(key)) == own + middle


def test_one_file_in_any_order(issuer):
    own, middle, root, key = issuer
    everything = root + middle + key + own + middle
    assert issue_with(everything, everything) == own + middle


def test_a_commented_block_stays_out(issuer):
    own, middle, _, key = issuer
    assert issue_with(own + re.sub("(?m)^", "# ", middle), key) == own


@pytest.mark.parametrize(
    ("key_type", "key_form", "cert_form"),
    [
        ("p256", "pkey -traditional", "-trustout -addtrust serverAuth"),
        ("rsa", "pkey -traditional", "-text"),
        ("p256", "ec -outform DER", "-outform DER"),
        ("ed25519", "pkey -outform DER", "-outform DER"),
    ],
)
def test_files_as_openssl_exports_them(authority, key_type, key_form, cert_form):
    ca = authority.issue("ca", "Exported", "--key-type", key_type)
    key = openssl(*key_form.split(), "-in", ca.key)
    if b"BEGIN EC" in key:
        key = openssl("ecparam", "-name", "prime256v1") + key
    assert issue_with(openssl("x509", "-in", ca.pem, *cert_form.split()), key) == ca.pem.read_text()


@pytest.mark.parametrize("form", ["pkey", "pkey -traditional", "pkcs8 -topk8 -outform DER"])
def test_an_encrypted_key_is_named_and_not_asked_for(authority, form):
    cipher = ["-v2", "aes256"] if "pkcs8" in form else ["-aes256"]
    key = openssl(*form.split(), *cipher, "-passout", "pass:secret", "-in", authority.key)
    assert "in.key: the key is encrypted" in issue_with(authority.pem.read_text(), key, code=2)


def test_wrong_files_name_the_cause(issuer, authority):
    own, middle, _, key = issuer
    lines = own.splitlines(keepends=True)
    pair = ["-in", authority.pem, "-inkey", authority.key]
    for chain, secret, error in [
        (
            own + middle[:200],
            key,
            f"in.pem: the CERTIFICATE at line {len(lines) + 1} is cut off",
        ),
        (own[:200] + middle, key, "at line 1 is cut off"),
        (own[200:] + middle, key, "no whole BEGIN line"),
        (own[:100] + "!" + own[101:], key, "not valid base64"),
        ("".join(lines[:3] + lines[4:]), key, "at line 1 is damaged"),
        ("", key, "in.pem: holds no certificate"),
        (key, own, "only a block labelled PRIVATE KEY"),
        (own, own, "in.key: holds no private key"),
        (own, authority.key.read_text(), "does not match the certificate of Last"),
        (openssl("pkcs12", "-export", *pair, "-passout", "pass:"), key, "PKCS#12"),
        (openssl("crl2pkcs7", "-nocrl", "-certfile", authority.pem), key, "PKCS#7"),
        (" " * (8 << 20) + own, key, "larger than 8 MiB"),
    ]:
        assert error in issue_with(chain, secret, code=2)
