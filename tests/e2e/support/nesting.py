"""Builds both ends of a nest. A layer is a dictionary of the keys that the files take."""

from harness import HELLO, ORIGIN, program, run, settings

GNUTLS = {"library": "gnutls"}
LIBRARY_PAIRS = [
    ("openssl", "openssl"),
    ("openssl", "gnutls"),
    ("gnutls", "openssl"),
    ("gnutls", "gnutls"),
]


def layer_cert(world, number, key_type="p256"):
    """The extra name gets each layer a key of its own."""
    return world.ca.server(ORIGIN, f"layer-{number}.test", key_type=key_type)


def keys_of(cert):
    return {"cert": cert.pem, "key": cert.key}


def site_layers(world, layers, key_type="p256"):
    return [
        settings(keys_of(layer_cert(world, number, key_type)), layer)
        for number, layer in enumerate(layers, 1)
    ]


def server_with(world, layers, key_type="p256", **site):
    return world.server(layers=site_layers(world, layers, key_type) or None, **site)


def fetch_with(world, via, layers, *arguments, path="/hello.txt", **options):
    config = world.write_config({"layers": layers} if layers else {})
    return world.fetch(via, path, "--config", config, *arguments, **options)


def check_site(world, layers, **site):
    config = {"listen": "127.0.0.1:1", "sites": [world.site(layers=layers, **site)]}
    return run(program("server"), "-c", world.write_config(config), "--check", text=True)


def inside(world, outer, next_hop, **keys):
    return world.route(next_hop, **{"inside": outer, "mode": "passthrough", **keys})


def peeler(world, name, routes, **keys):
    """A middlebox that peels the layer for `name`, and has these other routes."""
    peel = settings({"names": [name], "mode": "peel"}, keys)
    return world.daemon(
        "middlebox", {**keys_of(world.ca.middlebox(name)), "routes": [peel, *routes]}
    )


def ciphers(result):
    return [layer["cipher"] for layer in result.report["layers"]]


def assert_served(result, verdict="audited"):
    assert (result.code, result.out) == (0, HELLO), result.err
    assert result.report["verdict"] == verdict


def assert_refused(result, server, *words):
    assert result.code != 0
    assert result.out == b""
    for word in words:
        assert word in result.err
    server.stop()
    assert not [
        line for line in server.log() if line.get("status") == 200 and line["method"] == "GET"
    ]
