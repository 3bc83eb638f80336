"""Runs the worked example of docs/layers.md, with other ports and Redis as the database."""

import shutil

from harness import ROOT, free_port, json_lines, program, run, wait_until
from worked_examples import make_certificates, start


def test_a_database_over_three_layers_with_the_outermost_peeled(world):
    make_certificates(world, "layers", "layers.md")
    port = free_port()
    database = world.start(
        port, "redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""
    )
    server = start(world, "layers", "server", {"127.0.0.1:5432": str(database)})
    dmz = start(world, "layers", "middlebox", {"next: 10.0.0.5:9443": f"next: {server}"})
    shutil.copy(ROOT / "conf/layers/client.yaml", world.folder)
    port, report = free_port(), world.file("report.json")
    world.start(
        port,
        *(
            program("client"),
            "forward",
            "--config",
            "client.yaml",
            "--via",
            dmz,
            "--report",
            report,
        ),
        *("--listen", port, "--to", database, "https://db.example.com/"),
    )
    assert run("redis-cli", "-p", port, "set", "key", "value").stdout == b"OK\n"
    assert run("redis-cli", "-p", database.port, "get", "key").stdout == b"value\n"

    tunnel = wait_until(lambda: json_lines(report), "the tunnel's report")[0]
    assert tunnel["verdict"] == "audited"
    assert [(layer["name"], layer["library"]) for layer in tunnel["layers"]] == [
        ("dmz.example.com", "openssl"),
        ("db.example.com", "gnutls"),
    ]
    checked = run(program("server"), "-c", world.folder / "server.yaml", "--check", text=True)
    shared = checked.stdout.partition("\n")[2]
    assert f"```text\n{shared}```" in (ROOT / "docs/layers.md").read_text()
