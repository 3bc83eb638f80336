"""Assertions on which check refused: in the client's report, or in a daemon's log."""

from harness import wait_until

PATH_REFUSED, SEGMENT_REFUSED, RECORD_REFUSED, PARTIAL_FILE = 120, 121, 122, 18
CHECKS = {
    2: "config",
    3: "url",
    6: "resolve",
    7: "connect",
    PARTIAL_FILE: "truncated",
    22: "status",
    23: "output",
    26: "input",
    27: "internal",
    28: "timeout",
    33: "resume",
    35: "tls route",
    47: "redirects",
    56: "connection protocol limit filter",
    60: "origin-certificate",
    65: "rewind",
    90: "pin known-origin",
    PATH_REFUSED: "client-certificate middlebox-certificate hello attestation confirm path verdict",
    SEGMENT_REFUSED: "segment-policy segment-report distinct-suites layers",
    RECORD_REFUSED: "record-format record-tag record-digest record-source record-order "
    "permission read-only witness",
    123: "second-path",
}
EXIT_STATUS = {check: status for status, checks in CHECKS.items() for check in checks.split()}


def assert_exit(result, status, *words, out=b""):
    """For a program that wrote no report: its exit status, its output, and words of its message."""
    assert (result.code, result.out) == (status, out), result.err
    for each in words:
        assert each in result.err


def assert_refused(result, check, *words, out=b""):
    """The client's last report names `check`, and the client exited with that check's status."""
    assert result.reports and result.error, result.err
    assert result.error["check"] == check, result.err
    assert_exit(result, EXIT_STATUS[check], *words, out=out)


def assert_logged(daemon, check, words="", count=1, **keys):
    """Waits for `count` lines that name `check`, with `words` in their message and with these
    keys. Returns all such lines."""

    def matches(line):
        error = line.get("error") or {}
        named = error.get("check") == check and words in error["message"]
        return named and line.items() >= keys.items()

    def enough():
        found = list(filter(matches, daemon.log()))
        return found if len(found) >= count else None

    try:
        return wait_until(enough, f'the check {check} with "{words}"')
    except AssertionError as error:
        raise AssertionError(f"{error} in:\n{daemon.output.read_text()[-4000:]}") from None
