"""A dishonest middlebox, and hidden splitters, between the real client and server."""

import random

import pytest
from dishonest import CHEAT, cheat
from harness import HELLO, ORIGIN, free_port
from origins import fronted
from refusals import PARTIAL_FILE, PATH_REFUSED, RECORD_REFUSED, SEGMENT_REFUSED

NEAR, FAR = "near.test", "far.test"
BIG = random.Random(1).randbytes(1_000_000)


@pytest.fixture
def server(world):
    (world.www / "big").write_bytes(BIG)
    return world.server()


def among_honest(world, server, trick, direction="response", allow=(), **far):
    """client == near.test == cheat.test == far.test == server"""
    far = world.middlebox(server, FAR, **far)
    return world.middlebox(cheat(world, far, trick, direction, allow), NEAR)


def outcome(result):
    assert result.error, result.report
    return result.code, result.error["check"], result.error["suspects"]


def assert_nothing_served(server):
    server.stop()
    assert not [line for line in server.log() if line.get("status")]


@pytest.mark.parametrize("options", [[], ["--witness", "--read-only"]])
def test_without_a_trick_it_is_an_ordinary_middlebox(world, server, options):
    result = world.fetch(among_honest(world, server, "none"), "/big", *options)
    assert (result.code, result.report["verdict"], result.out) == (0, "audited", BIG)
    assert [party["name"] for party in result.report["path"]] == [
        NEAR,
        CHEAT,
        FAR,
        ORIGIN,
    ]


@pytest.mark.parametrize(
    ("trick", "direction", "change"),
    [
        ("alter-body", "response", {"part": "body", "action": "change"}),
        (
            "alter-field",
            "response",
            {"part": "header", "field": "x-role", "action": "add"},
        ),
        (
            "alter-field",
            "request",
            {"part": "header", "field": "x-role", "action": "add"},
        ),
    ],
)
def test_a_permitted_change_is_reported_or_refused_as_read_only(
    world, server, trick, direction, change
):
    allow = ["response-body", f"{direction}-header:x-role"]
    result = world.fetch(cheat(world, server, trick, direction, allow), "/big")
    assert result.code == 0
    (found,) = result.report["modifications"]
    assert found.items() >= {"by": CHEAT, "in": direction, **change}.items()

    result = world.fetch(cheat(world, server, trick, direction, allow), "/big", "--read-only")
    assert outcome(result) == (RECORD_REFUSED, "read-only", [CHEAT])
    assert BIG.startswith(result.out)


@pytest.mark.parametrize(
    ("trick", "allow", "options", "check", "suspects"),
    [
        ("alter-body", [], [], "permission", [CHEAT]),
        (
            "hide-body-change",
            ["response-body"],
            [],
            "record-digest",
            [NEAR, CHEAT, FAR],
        ),
        ("hide-body-change", [], ["--witness"], "record-digest", [CHEAT, FAR]),
        ("drop", ["response-body"], [], "record-tag", [NEAR, CHEAT, FAR]),
        ("replay", ["response-body"], [], "record-tag", [NEAR, CHEAT, FAR]),
        ("reorder", ["response-body"], [], "record-tag", [NEAR, CHEAT, FAR]),
        ("forge-end", ["response-body"], [], "record-source", [CHEAT]),
    ],
)
def test_a_body_stops_before_the_first_bad_record(
    world, server, trick, allow, options, check, suspects
):
    result = world.fetch(among_honest(world, server, trick, allow=allow), "/big", *options)
    assert outcome(result) == (RECORD_REFUSED, check, suspects)
    assert result.report["verdict"] == "refused"
    assert 0 < len(result.out) < len(BIG)
    assert BIG.startswith(result.out)


def test_a_truncated_body_does_not_become_the_file(world, server):
    result = world.fetch(cheat(world, server, "truncate"), "/big", "-o", "got")
    assert outcome(result) == (PARTIAL_FILE, "truncated", [CHEAT])
    assert not (world.folder / "got").exists()
    assert BIG.startswith((world.folder / "got.part").read_bytes())


@pytest.mark.parametrize(
    ("trick", "allow", "options", "check", "suspects"),
    [
        ("alter-field", ["response-header:via"], [], "permission", [CHEAT]),
        (
            "hide-field-change",
            ["response-header:*"],
            [],
            "record-digest",
            [NEAR, CHEAT, FAR],
        ),
        ("lie-in-undo", ["response-header:via"], [], "record-digest", [CHEAT]),
        (
            "forge-source",
            ["response-body", "response-header:*"],
            [],
            "record-source",
            [CHEAT],
        ),
        ("forge-source", ["respond"], [], "record-source", [CHEAT]),
        ("impersonate", [], [], "record-tag", [NEAR, CHEAT, FAR]),
        ("strip-entry", [], [], "record-tag", [NEAR, CHEAT, FAR]),
        ("never-witness", [], ["--witness"], "witness", [CHEAT]),
    ],
)
def test_a_bad_response_head_gives_no_output(world, server, trick, allow, options, check, suspects):
    first = among_honest(world, server, trick, allow=allow)
    result = world.fetch(first, "/hello.txt", "-i", *options)
    assert outcome(result) == (RECORD_REFUSED, check, suspects)
    assert result.out == b""


@pytest.mark.parametrize(
    ("trick", "allow", "options", "check", "suspects"),
    [
        ("alter-field", ["request-header:via"], [], "permission", [CHEAT]),
        ("hide-field-change", [], [], "record-digest", ["client", NEAR, CHEAT, FAR]),
        ("hide-field-change", [], ["--witness"], "record-digest", [NEAR, CHEAT]),
        ("lie-in-undo", ["request-header:via"], [], "record-digest", [CHEAT]),
        ("forge-source", ["request-header:*", "respond"], [], "record-source", [CHEAT]),
        ("impersonate", [], [], "record-tag", [NEAR, CHEAT, FAR]),
        ("strip-entry", [], [], "record-tag", [NEAR, CHEAT, FAR]),
        ("never-witness", [], ["--witness"], "witness", [CHEAT]),
    ],
)
def test_the_server_does_not_act_on_a_bad_request(
    world, server, trick, allow, options, check, suspects
):
    first = among_honest(world, server, trick, "request", allow)
    result = world.fetch(first, "/hello.txt", *options)
    assert outcome(result) == (RECORD_REFUSED, check, suspects)
    assert result.out == b""
    assert "unauthenticated" in result.err
    refusal = server.reports()[0]["error"]
    assert (refusal["check"], refusal["suspects"]) == (check, suspects)
    assert_nothing_served(server)


@pytest.mark.parametrize(
    ("trick", "allow", "check"),
    [
        ("alter-body", [], "permission"),
        ("hide-body-change", ["request-body"], "record-digest"),
        ("drop", ["request-body"], "record-tag"),
        ("replay", ["request-body"], "record-tag"),
        ("reorder", ["request-body"], "record-tag"),
        ("forge-end", ["request-body"], "record-source"),
    ],
)
def test_a_backend_never_gets_a_tampered_upload_whole(world, trick, allow, check):
    (world.folder / "upload").write_bytes(BIG)
    with fronted(world, "server") as (server, origin):
        first = cheat(world, server, trick, "request", allow)
        result = world.fetch(first, "/", "-f", "--data-binary", "@upload")
        refusal = server.reports()[0]["error"]
    assert result.code == RECORD_REFUSED
    assert (refusal["check"], CHEAT in refusal["suspects"]) == (check, True)
    assert (result.out, origin.bodies) == (b"", [])


def test_a_receipt_cannot_be_hidden(world, server):
    filters = [{"set-header": {"in": "request", "name": "via", "value": "far"}}]
    far = world.middlebox(server, FAR, ["request-header:via"], filters=filters)
    result = world.fetch(cheat(world, far, "drop-receipts"))
    assert (*outcome(result), result.out) == (
        RECORD_REFUSED,
        "record-tag",
        [CHEAT, FAR],
        b"",
    )


def test_one_exchange_cannot_answer_another(world, server):
    first = cheat(world, server, "swap-exchanges")
    result = world.fetch(first, "/big", f"https://{ORIGIN}/hello.txt")
    assert [report["verdict"] for report in result.reports] == ["audited", "refused"]
    assert (*outcome(result), result.out) == (
        RECORD_REFUSED,
        "record-tag",
        [CHEAT],
        HELLO,
    )


def test_an_exchange_cannot_be_opened_twice(world, server):
    world.fetch(cheat(world, server, "replay-exchange"), "/big")
    server.stop()
    errors = [line["error"] for line in server.reports() if line["error"]]
    assert (errors[0]["check"], errors[0]["suspects"]) == (
        "record-order",
        ["client", CHEAT],
    )


def test_an_honest_middlebox_takes_one_stream_for_a_number(world, server):
    far = world.middlebox(server, FAR)
    assert world.fetch(cheat(world, far, "replay-exchange"), "/big").code == RECORD_REFUSED
    error = next(line["error"] for line in far.reports() if line["error"])
    assert (error["check"], "reported_by" in error) == ("record-order", False)
    assert error["suspects"] == ["client", "unknown"]


FIREWALL = {"allow": ["respond"], "filters": [{"block": {"path": "/admin/*"}}]}


@pytest.mark.parametrize(
    ("trick", "options", "check"),
    [
        ("hide-path-change", [], "record-digest"),
        ("hide-path-change", ["--witness"], "record-digest"),
        ("hide-path-change", ["--read-only"], "read-only"),
        ("alter-path", [], "permission"),
    ],
)
def test_an_answer_cannot_be_provoked(world, server, trick, options, check):
    first = cheat(world, world.middlebox(server, FAR, **FIREWALL), trick, "request")
    result = world.fetch(first, "/hello.txt", *options)
    assert (*outcome(result), result.out) == (RECORD_REFUSED, check, [CHEAT, FAR], b"")


def test_an_answer_tells_of_a_permitted_change_to_its_request(world, server):
    firewall = world.middlebox(server, FAR, **FIREWALL)
    result = world.fetch(cheat(world, firewall, "alter-path", "request", ["request-header::path"]))
    assert (result.code, result.report["status"], result.report["source"]) == (0, 403, FAR)
    change = {"in": "request", "part": "header", "field": ":path", "action": "change"}
    assert result.report["modifications"] == [{"by": CHEAT, **change, "trust": "hearsay"}]


def test_a_filter_cannot_be_made_to_release_forged_bytes_as_its_own(world, server):
    filters = [{"replace-body": {"in": "response", "find": "TAMPERED", "with": "TAMPERED WITH"}}]
    redactor = {"allow": ["response-body"], "filters": filters}
    # The far one drops content-length, which would give the cheat away sooner.
    far = world.middlebox(server, FAR, **redactor)
    result = world.fetch(world.middlebox(cheat(world, far, "stuff-end"), NEAR, **redactor))
    assert outcome(result) == (RECORD_REFUSED, "record-digest", [NEAR, CHEAT, FAR])
    assert result.out == HELLO


@pytest.mark.parametrize(
    ("trick", "code", "check", "suspects"),
    [
        ("substitute-share", PATH_REFUSED, "attestation", [NEAR, CHEAT, FAR]),
        ("clear-flags", PATH_REFUSED, "attestation", [NEAR, CHEAT, FAR]),
        ("damage-certificate", PATH_REFUSED, "middlebox-certificate", [NEAR, CHEAT, FAR]),
        ("misreport-suite", SEGMENT_REFUSED, "segment-report", [CHEAT, FAR]),
        ("misreport-binding", SEGMENT_REFUSED, "segment-report", [CHEAT, FAR]),
        ("strip-attestation", SEGMENT_REFUSED, "segment-report", [CHEAT]),
        ("replace-neighbour", PATH_REFUSED, "confirm", []),
    ],
)
def test_a_false_handshake_is_refused(world, server, trick, code, check, suspects):
    result = world.fetch(among_honest(world, server, trick), "/hello.txt", "--read-only")
    assert (*outcome(result), result.out) == (code, check, suspects, b"")
    assert_nothing_served(server)


def test_a_required_neighbour_cannot_be_bypassed(world, server):
    result = world.fetch(cheat(world, server, "none"), "/hello.txt", "--require", FAR)
    assert (*outcome(result), result.out) == (PATH_REFUSED, "path", [], b"")

    guarded = world.server(require=[FAR])
    result = world.fetch(cheat(world, guarded, "none"))
    assert (*outcome(result), result.out) == (PATH_REFUSED, "path", [], b"")
    assert_nothing_served(guarded)


def test_a_middlebox_cannot_leave_itself_out(world, server):
    result = world.fetch(cheat(world, server, "split"))
    assert (result.code, result.error["check"], result.out) == (
        PATH_REFUSED,
        "attestation",
        b"",
    )
    assert CHEAT in result.error["message"]


@pytest.mark.parametrize(("segment", "suspects"), [(1, [NEAR]), (2, [NEAR, FAR]), (3, [FAR])])
def test_only_the_bindings_show_a_splitter_with_its_neighbours_key(
    world, server, segment, suspects
):
    hop, certs = (
        server,
        [world.ca.middlebox(NEAR), world.ca.middlebox(FAR), world.ca.server()],
    )
    for position in (3, 2, 1):
        if position < 3:
            hop = world.middlebox(hop, cert=certs[position - 1])
        if position == segment:
            hop = cheat(world, hop, "split", cert=certs[position - 1])
    result = world.fetch(hop)
    assert (*outcome(result), result.out) == (
        SEGMENT_REFUSED,
        "segment-report",
        suspects,
        b"",
    )
    # Said only when version, suite and group agree.
    assert "different bindings" in result.error["message"]
    assert f"segment {segment} " in result.error["message"]
    assert_nothing_served(server)


def socat(world, next_hop, cert):
    port = free_port()
    listen = f"OPENSSL-LISTEN:{port},bind=127.0.0.1,reuseaddr,fork,verify=0"
    listen += f",cert={cert.pem},key={cert.key}"
    return world.start(port, "socat", listen, f"OPENSSL:{next_hop},verify=0,snihost={ORIGIN}")


def test_socat_with_the_origins_certificate_is_never_audited(world, server):
    splitter = socat(world, server, world.ca.server())
    for first, options in [
        (splitter, ["--require-audit"]),
        (world.middlebox(splitter), []),
    ]:
        result = world.fetch(first, "/hello.txt", *options)
        assert (result.code, result.error["check"], result.out) == (
            PATH_REFUSED,
            "verdict",
            b"",
        )
    assert not [line for line in server.log() if line.get("status")]
    result = world.fetch(splitter)
    assert (result.out, result.report["verdict"]) == (HELLO, "plain")


def test_socat_with_a_middlebox_certificate_is_refused(world, server):
    result = world.fetch(socat(world, server, world.ca.middlebox(CHEAT)))
    assert (result.code, result.error["check"], result.out) == (
        60,
        "origin-certificate",
        b"",
    )
