"""Inner layers between the real client and server, on either library."""

import random
import re

import pytest
from certificates import as_client
from harness import ORIGIN
from nesting import (
    GNUTLS,
    LIBRARY_PAIRS,
    assert_not_served,
    assert_served,
    check_site,
    ciphers,
    fetch_with,
    keys_of,
    layer_cert,
    server_with,
    site_layers,
)
from refusals import assert_refused

FAMILIES = ["AES", "CHACHA20", "ARIA", "CAMELLIA"]
AES_256, ARIA = "TLS_AES_256_GCM_SHA384", "TLS_ECDHE_ECDSA_WITH_ARIA_256_GCM_SHA384"
BIG = random.Random(3).randbytes(3_000_000)
each_pair = pytest.mark.parametrize(("ours", "theirs"), LIBRARY_PAIRS)


def named(*suites):
    return {"tls": {"ciphers": list(suites)}}


def connections(result):
    return result.report["segments"][:1] + result.report["layers"]


def families(result):
    return [re.search("|".join(FAMILIES), each["cipher"])[0] for each in connections(result)]


@pytest.mark.parametrize("k", range(1, 9))
def test_k_layers_each_with_its_own_suite(world, k):
    layers = [{}] * (k - 1)
    result = fetch_with(world, server_with(world, layers), layers)
    assert_served(result)
    assert len(set(ciphers(result))) == k - 1
    assert families(result)[:4] == FAMILIES[:k]
    assert all(layer["name"] == ORIGIN for layer in result.report["layers"])


@pytest.mark.parametrize("key_type", ["p256", "p384", "ed25519", "rsa"])
def test_defaults_are_diverse_with_any_key_and_gnutls_at_any_depth(world, key_type):
    choices = [[GNUTLS if at == depth else {} for at in range(3)] for depth in (None, 0, 1, 2)]
    for layers in [*choices, [{}, GNUTLS, GNUTLS], [GNUTLS, {}, GNUTLS], [GNUTLS, GNUTLS, {}]]:
        result = fetch_with(world, server_with(world, layers, key_type), layers)
        assert_served(result)
        assert sorted(families(result)) == sorted(FAMILIES), layers
        assert len({each["group"] for each in connections(result)}) == 4
        assert all(
            each["tls"] == "1.3" or "_ECDHE_" in each["cipher"] for each in connections(result)
        )
        libraries = [layer["library"] for layer in result.report["layers"]]
        assert libraries == [layer.get("library", "openssl") for layer in layers]


@pytest.mark.parametrize("depth", range(3))
def test_defaults_are_diverse_with_gnutls_at_only_one_end(world, depth):
    plain, mixed = [{}] * 3, [GNUTLS if at == depth else {} for at in range(3)]
    for ours, theirs in ((plain, mixed), (mixed, plain)):
        result = fetch_with(world, server_with(world, theirs), ours)
        assert_served(result)
        assert sorted(families(result)) == sorted(FAMILIES)


@each_pair
def test_seven_inner_layers_carry_a_large_file(world, ours, theirs):
    (world.www / "big").write_bytes(BIG)
    server = server_with(world, [{"library": theirs}] * 7)
    for options in ([], ["--http1.1"]):
        result = fetch_with(world, server, [{"library": ours}] * 7, *options, path="/big")
        assert (result.code, result.out == BIG) == (0, True), result.err
        assert len(set(ciphers(result))) == 7


@pytest.mark.parametrize("side", ["client", "server"])
def test_named_suites_and_groups_are_used_and_left_free_for_their_layer(world, side):
    chacha = "TLS_CHACHA20_POLY1305_SHA256"
    wanted = [{}, {"tls": {"ciphers": [AES_256], "groups": ["P-521"]}, **GNUTLS}, named(chacha)]
    ours, theirs = (wanted, [{}] * 3) if side == "client" else ([{}] * 3, wanted)
    result = fetch_with(world, server_with(world, theirs), ours)
    assert_served(result)
    assert ciphers(result)[1:] == [AES_256, chacha]
    assert result.report["layers"][1]["group"] == "P-521"


@each_pair
@pytest.mark.parametrize(
    "suite", ["TLS_AES_128_CCM_SHA256", "TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256"]
)
def test_a_suite_outside_the_defaults_can_be_named(world, ours, theirs, suite):
    server = server_with(world, [{"library": theirs, **named(suite)}])
    result = fetch_with(world, server, [{"library": ours, **named(suite)}])
    assert_served(result)
    assert ciphers(result) == [suite]


# ---- Configuration errors ----


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([named(AES_256), named(AES_256)], "item 1 of layers also has " + AES_256),
        ([{**GNUTLS, **named(ARIA)}], "GnuTLS lacks " + ARIA),
        ([{"library": "gnutsl"}], "gnutls"),
        ([{}] * 8, "the limit is 7"),
        ([named("AES-1000")], "not a cipher suite"),
    ],
)
def test_bad_layers_at_either_end(world, layers, message):
    done = check_site(world, site_layers(world, layers))
    result = fetch_with(world, "127.0.0.1:1", layers)
    for code, text in ((done.returncode, done.stderr), (result.code, result.err)):
        assert code == 2
        assert re.search(r"config\.yaml:\d+:\d+: .*" + re.escape(message), text)


def test_no_two_layers_have_one_key(world):
    twice = [keys_of(layer_cert(world, 1))] * 2
    assert "item 1 of layers has this key" in check_site(world, twice).stderr
    assert (
        "the segment layer has this key" in check_site(world, [keys_of(world.ca.server())]).stderr
    )
    alice = world.ca.client("alice")
    result = fetch_with(world, "127.0.0.1:1", [keys_of(alice)], *as_client(alice))
    assert (result.code, "the segment layer has this key" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([{}, {"name": "dmz.test"}], "goes before the inner ones"),
        ([{"name": "dmz.test", **GNUTLS}], "only an inner layer can run on GnuTLS"),
        ([{"name": "dmz.test", "tls": {"min": "1.2"}}], "TLS 1.3 only"),
        ([{"name": "127.0.0.1"}], "not a middlebox's name"),
    ],
)
def test_bad_outer_layers(world, layers, message):
    result = fetch_with(world, "127.0.0.1:1", layers)
    assert (result.code, message in result.err) == (2, True), result.err


def test_suites_that_a_layers_key_cannot_sign_for(world):
    layer = named("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256")
    done = check_site(world, site_layers(world, [layer]))
    assert (done.returncode, "none of these suites works with" in done.stderr) == (2, True)


# ---- Failures ----


@pytest.mark.parametrize(("ours", "theirs"), [(0, 1), (1, 2), (1, 0), (3, 2)])
def test_a_wrong_count_names_the_layer(world, ours, theirs):
    server = server_with(world, [{}] * theirs)
    result = fetch_with(world, server, [{}] * ours)
    side = "client" if ours < theirs else "server"
    assert_not_served(
        result, server, "layers", f"inner layer {min(ours, theirs) + 1} is missing at the {side}"
    )


@pytest.mark.parametrize("library", ["openssl", "gnutls"])
@pytest.mark.parametrize("number", [1, 2, 3])
def test_an_untrusted_certificate_names_its_layer(world, library, number, stranger):
    theirs = [keys_of(stranger.server()) if at == number else {} for at in (1, 2, 3)]
    server = server_with(world, theirs)
    result = fetch_with(world, server, [{"library": library}] * 3)
    ours = [{"library": library, **({"ca": stranger.pem} if layer else {})} for layer in theirs]
    assert_not_served(
        result, server, "origin-certificate", f"inner layer {number}: ", "Stranger CA"
    )
    assert_served(fetch_with(world, server_with(world, theirs), ours))


@pytest.mark.parametrize("library", ["openssl", "gnutls"])
def test_a_certificate_for_another_name(world, library):
    server = server_with(world, [{}, keys_of(world.ca.server("other.test"))])
    result = fetch_with(world, server, [{"library": library}] * 2)
    assert_not_served(result, server, "origin-certificate", "inner layer 2: ", f"not for {ORIGIN}")


def test_a_suite_that_an_earlier_layer_took_is_not_used_again(world):
    server = server_with(world, [named(AES_256), {}])
    result = fetch_with(world, server, [named(ARIA, AES_256), named(AES_256)])
    assert_not_served(result, server, "layers", "inner layer 2: another inner layer has each suite")


@each_pair
def test_no_common_suite_names_its_layer(world, ours, theirs):
    server = server_with(world, [{}, {"library": theirs, **named(AES_256)}])
    result = fetch_with(world, server, [{}, {"library": ours, **named("TLS_AES_128_GCM_SHA256")}])
    assert_not_served(result, server, "tls", "inner layer 2: ", "no common suite")
    assert "inner layer 2: " in server.output.read_text()


@each_pair
@pytest.mark.parametrize("version", ["1.2", "1.3"])
def test_mutual_authentication_on_an_inner_layer(world, ours, theirs, version, stranger):
    tls = {"tls": {"min": version, "max": version}}
    guarded = {"library": theirs, "client-ca": world.ca.pem, "client-names": ["alice"], **tls}
    server = server_with(world, [guarded, {}])
    for keys in ({}, keys_of(stranger.client("alice")), keys_of(world.ca.client("mallory"))):
        result = fetch_with(world, server, [{"library": ours, **keys}, {}])
        assert_refused(result, "client-certificate", "inner layer 1: ", "client certificate")
    for key_type in ("p256", "ed25519", "rsa"):
        alice = keys_of(world.ca.client("alice", key_type))
        assert_served(fetch_with(world, server, [{"library": ours, **alice}, {}]))


@pytest.mark.parametrize("library", ["openssl", "gnutls"])
def test_optional_authentication_still_refuses_a_bad_certificate(world, library, stranger):
    server = server_with(
        world, [{"library": library, "client-ca": world.ca.pem, "client-auth": "optional"}]
    )
    assert_served(fetch_with(world, server, [{}]))
    result = fetch_with(world, server, [keys_of(stranger.client("alice"))])
    assert_refused(result, "client-certificate", "inner layer 1: ")


def test_mutual_authentication_on_the_segment_layer(world):
    server, alice = server_with(world, [{}], client_ca=world.ca.pem), world.ca.client("alice")
    assert_served(fetch_with(world, server, [{}], *as_client(alice)))
    result = fetch_with(world, server, [keys_of(alice)])
    assert_refused(result, "client-certificate", "certificate")


# ---- What is shared ----


def test_check_predicts_what_verbose_shows(world):
    layers = [{}, {}, GNUTLS, {}]
    theirs = site_layers(world, layers)
    theirs[0] |= keys_of(layer_cert(world, 1, "ed25519"))
    lines = check_site(world, theirs).stdout.splitlines()
    assert lines[1] == f"site 1 ({ORIGIN}) has 5 layers, which share:"
    shared = [line.strip() for line in lines[2:]]
    assert shared == [
        "family AES: segment 1, inner 4",
        "signature ECDSA: segment 1, inner 2, inner 3, inner 4",
        "hash SHA-256: segment 1, inner 1, inner 2, inner 3",
        "library openssl: segment 1, inner 1, inner 2, inner 4",
    ]
    result = fetch_with(world, world.server(layers=theirs), layers, "-v")
    assert "shared " + " ".join(shared) in " ".join(result.err.split())


def test_later_segments_count_as_sharing(world):
    layers = [{}]
    server = server_with(world, layers)
    shown = fetch_with(world, world.middlebox(server), layers, "-v").err
    predicted = check_site(world, site_layers(world, layers), require=["waf.test"]).stdout
    for text in (shown, predicted):
        assert "family AES: segment 1, segment 2\n" in text
        assert "library openssl: all\n" in text


def test_layers_can_share_nothing(world):
    layer = {**GNUTLS, **named("TLS_ECDHE_RSA_WITH_CAMELLIA_256_CBC_SHA384")}
    assert check_site(world, site_layers(world, [layer], "rsa")).stdout.endswith(
        "share:\n  nothing\n"
    )
