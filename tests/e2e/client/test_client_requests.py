"""curl's options for bodies, fields and output, compared with curl where it can be."""

import gzip
import json
import os
import re
import zlib
from contextlib import closing

import brotli
import pytest
import zstandard
from application import running_application
from harness import ORIGIN, URL, World, free_port, program, run
from refusals import assert_exit, assert_refused

TEXT = b"".join(b"line %d of a text\n" % number for number in range(30000))
FIELDS = [("content-type", "text/x"), ("x-two", "a"), ("x-two", "b")]


def answer(handler, seen):
    """/3NN/LOCATION redirects, /NNN has that status, /coded/... is in `coded`, the rest echoes."""
    if found := re.fullmatch(r"/(3\d\d)/(.*)", seen.path):
        handler.reply(int(found[1]), b"moved", [("location", found[2])])
    elif seen.path in handler.server.coded:
        handler.reply(*handler.server.coded[seen.path])
    else:
        status = int(seen.path[1:]) if seen.path[1:].isdigit() else 200
        handler.reply(status, seen.body or b"body", FIELDS)


@pytest.fixture(scope="module")
def site(tmp_path_factory, authority):
    world = World(tmp_path_factory.mktemp("requests"), authority)
    with closing(world), running_application() as app:
        app.answer, app.coded = answer, {}
        yield world, world.server(root=None, backend=app.url, names=[ORIGIN, "other.test"]), app


def as_curl(site, path, *arguments, **options):
    """Our result, once its status, its output and the requests have proved to be curl's."""
    world, server, app = site
    names = "content-type content-length accept accept-encoding authorization referer cookie"
    outcomes = []
    for fetch in (world.curl, world.fetch):
        app.seen.clear()
        result = fetch(server, path, *arguments, cwd=world.folder, **options)
        sent = [(s.method, s.path, s.body, *map(s.values, names.split())) for s in app.seen]
        agents = [
            re.sub(r"^(curl|hopseal)/.*", "", a) for s in app.seen for a in s.values("user-agent")
        ]
        outcomes.append((result.code, re.sub(rb"(?m)^date: .*", b"", result.out), sent, agents))
    assert outcomes[1] == outcomes[0], (path, arguments, result.err)
    return result


def test_bodies_and_fields_are_curls(site):
    folder = site[0].folder
    (folder / "form").write_bytes("a=1&\r\nb=é ~*+\n".encode())
    (folder / "a b&c.txt").write_bytes(TEXT)
    (folder / "empty").touch()
    encoded = ["x y&z", "=a=b", "n=a@b c", "@form", "n@form", "n=", "n@empty"]
    for path, *arguments in [
        ("/x", "-d", "a\nb", "-d@form", "--data-raw", "@form", "--data-binary", "@form", "-d@-"),
        ("/x", *(word for each in encoded for word in ("--data-urlencode", each))),
        ("/x", "--json", '{"a":', "--json", "@form", "-A", "agent/1", "-e", "https://a.test/"),
        ("/x", "--json", "@-", "-XPATCH", "-H", "Accept: text/x", "-A", ""),
        ("/x?a=1", "-G", "-d", "b=2", "--data-urlencode", "c=3 #4"),
        ("/x", "-GI", "-db=2"),
        ("/dir/?a=/", "-T", folder / "a b&c.txt"),
        ("/dir/", "-T-", "-XPOST"),
        ("/x", "-T", "form", "-T", "empty", f"{URL}/y/"),
        *[(f"/{status}//x", "-LT", "form") for status in (302, 303, 307)],
        ("/302//307/https://other.test/x", "-L", "-u", "ann:p:w", "-e", "https://a.test/;auto"),
        ("/302/https://other.test/x", "-Lgu", "ann:", "-Ne", "https://a.test/"),
    ]:
        assert as_curl(site, path, *arguments, input=b"from\nstdin").code == 0
    assert [len(seen.values("authorization")) for seen in site[2].seen] == [1, 0]
    assert as_curl(site, "/", "-uann:mine", origin=f"bob:other@{ORIGIN}").code == 0


def test_bad_bodies_are_named(site):
    world, server, _ = site
    for arguments, status, words in [
        (["-d@missing"], 26, "--data: cannot read missing"),
        (["--data-urlencode", "a@/dev/zero"], 26, "longer than 67108864 bytes"),
        (["-Tmissing"], 26, "--upload-file: cannot read missing"),
        (["-Tx", "-dx"], 2, "excludes --data"),
        (["-Tx", "-C-"], 2, "excludes --upload-file"),
        (["-Tx", "-Ty"], 2, "needs a URL of its own"),
        (["-uann"], 2, "no terminal"),
        (["-w%{time_conect}"], 2, "no variable %{time_conect}"),
    ]:
        assert_exit(world.fetch(server, "/", *arguments, start_new_session=True), status, words)


def test_heads_and_failures_are_written_as_by_curl(site):
    world, server, _ = site
    as_curl(site, "/302//x", "-LD-", f"{URL}/y")
    assert as_curl(site, "/404", "--fail-with-body").code == 22
    arguments = ["--fail-with-body", "--create-dirs", "-o", "a/b/out", "-D", "c/heads", "-#"]
    result = world.fetch(server, "/302//500", "-L", *arguments)
    assert_refused(result, "status", "500", "100%")
    assert (world.folder / "a/b/out").read_bytes() == b"body"
    assert re.findall(r"HTTP/2 (\d+)", (world.folder / "c/heads").read_text()) == ["302", "500"]
    assert world.fetch(server, "/", "-#", "--no-progress-meter").err == ""
    assert_refused(world.fetch(server, "/", "--create-dirs", "-oa/b/out/x/y"), "output", "folder")


def test_a_middleboxs_answer_fails_with_its_body_and_redirects_no_upload(site):
    world, server, app = site
    redirect = {"block": {"path": "/", "status": 307, "location": f"{URL}/x"}}
    waf = world.middlebox(server, allow=["respond"], filters=[redirect])
    app.seen.clear()
    result = world.fetch(waf, "/", "-LT-", "--fail-with-body", "-w%{path} %{verdict}", input=b"a")
    assert (result.code, len(result.reports), app.seen) == (22, 1, [])
    assert "only for GET and HEAD" in result.err
    assert result.out.endswith(b"client > waf.test > origin.test failed")


def test_write_out(site):
    world, server, _ = site
    names = """content_type errormsg exitcode filename_effective http_code response_code method
        http_version num_connects num_headers num_redirects redirect_url referer remote_ip url
        remote_port local_ip size_download size_header size_upload ssl_verify_result urlnum
        url_effective"""
    text = "".join(f"{name}=%{{{name}}}\\n\r\n" for name in names.split())
    (world.folder / "format").write_text(text + r"%header{X-Two}%header{no}\t%% 5% \q %{onerror}!")
    as_curl(site, "/302//x", "-w@format", "-Lo", "out", "-da=1", "-e;auto")
    as_curl(site, "/302/y", "-w@format", f"{URL}/x")
    assert as_curl(site, "/404", "-sfw", "%{onerror}%{http_code} %{exitcode}").out == b"404 22"

    result = world.fetch(server, "/302//x", "-Lo/dev/null", "-w%{json}%{stderr}%{header_json}")
    assert json.loads(result.err)["x-two"] == ["a", "b"]
    values = json.loads(result.out)
    stages = "redirect namelookup connect appconnect pretransfer starttransfer total"
    times = [values[f"time_{stage}"] for stage in stages.split()]
    assert times == sorted(times) and times[0] > 0
    assert (values["verdict"], values["path"]) == ("audited", "client > origin.test")

    # What was never reached is not 0, and a path that is not known is not an empty one.
    text = "-w%{http_code} %{verdict} %{path} [%{time_appconnect}%{time_starttransfer}] "
    text += "%{time_connect}"
    assert world.fetch(f"127.0.0.1:{free_port()}", "/", text).out == b"000 failed unknown [] "
    refused = world.fetch(server, "/", text, "--require", "waf.test").out
    assert re.fullmatch(rb"000 refused unknown \[\] \d+\.\d{6}", refused)


def test_compressed(site):
    world, server, app = site
    zipped, zeros = gzip.compress(TEXT), zstandard.compress(bytes(64 << 20))
    nothing = zstandard.compress(gzip.compress(b"") * 50_000)

    def serve(body, coding, status=200):
        path = f"/coded/{len(app.coded)}"
        app.coded[path] = (status, body, [("content-encoding", coding), ("etag", '"1"')])
        return path

    whole = serve(zipped, "gzip")
    others = [
        serve(zlib.compress(TEXT), "deflate"),
        serve(brotli.compress(TEXT, quality=1), "br"),
        serve(zstandard.compress(zipped), "gzip, zstd"),
        serve(b"", "unknown"),
    ]
    urls = [URL + path for path in others]
    assert as_curl(site, whole, "--compressed", *urls).out == TEXT * 4
    as_curl(site, whole, "--compressed", "-iw%{size_download}")
    assert world.fetch(server, whole).out == zipped

    # A part of decoded bytes gets no note, since its offsets are not the origin's.
    result = world.fetch(server, serve(zipped[:-20], "gzip"), "--compressed", "-C-", "-o", "cut")
    assert_refused(result, "truncated", "gzip coding", "cut off")
    assert [path.name for path in world.folder.glob("cut*")] == ["cut.part"]
    assert app.seen[-1].values("accept-encoding") == []
    for path, check, words, *arguments in [
        (serve(zipped[5:], "gzip", 206), "protocol", "a range of coded bytes", "-r5-"),
        (serve(TEXT, "gzip"), "protocol", "gzip coding is broken"),
        (serve(TEXT, "compress"), "protocol", "compress is unknown"),
        (serve(zeros * 100, "zstd"), "limit", "decodes to more than"),
        (serve(nothing * 200, "gzip, zstd"), "timeout", "timed out", "-m0.2"),
    ]:
        result = world.fetch(server, path, "--compressed", "-o", os.devnull, *arguments)
        assert_refused(result, check, words)


def test_an_option_that_only_curl_has_leads_to_a_line_that_works(site):
    world, server, app = site
    arguments = ["-sF", "it's=$HOME", "-uann:secret"]
    result = world.fetch(server, "/?a&b", *arguments)
    assert_exit(result, 2, "curl's -F has no equivalent")
    assert_exit(world.client("-c", "client.yaml", "https://origin.test/"), 2, "--config FILE")
    env = {**os.environ, "PATH": f"{program('client').parent}:{os.environ['PATH']}"}
    done = run("sh", "-c", result.err.splitlines()[1], env=env)
    assert (done.returncode, done.stderr, app.seen[-1].path) == (0, b"", "/?a&b")
    assert b'name="it\'s"\r\n\r\n$HOME\r\n' in done.stdout and "secret" not in result.err
