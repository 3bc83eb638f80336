"""A site with seals, and the secrets that its tests send through middleboxes."""

COOKIE, TOKEN = "session=c00kie-of-the-client", "Bearer t0ken-of-the-client"
FORM, SET_COOKIE = b"password=hunter2-in-a-form", "session=c00kie-of-the-site"
PAGE = b"the balance is 31337 crowns\n"
SECRETS = {
    "request-header:authorization": TOKEN.encode(),
    "request-header:cookie": COOKIE.encode(),
    "request-body": FORM,
    "response-header:set-cookie": SET_COOKIE.encode(),
    "response-body": PAGE,
}
ALL = list(SECRETS)
# For hopseal-client and for curl.
LOGIN = ["-H", f"cookie: {COOKIE}", "-H", f"authorization: {TOKEN}", "--data-raw", FORM.decode()]


def sealing(world, app, seal=ALL, **keys):
    """A server before `app`, which answers with the site's secrets."""
    app.answer = lambda handler, _: handler.reply(200, PAGE, [("set-cookie", SET_COOKIE)])
    return world.server(root=None, backend=app.url, seal=seal, **keys)


def assert_logged_in(seen):
    """The application got the request of LOGIN as ordinary HTTP."""
    assert (seen.values("cookie"), seen.values("authorization")) == ([COOKIE], [TOKEN])
    assert (seen.body, seen.values("content-length")) == (FORM, [str(len(FORM))])
    assert seen.values("hopseal-sealed") == []


def readable(recorded):
    """The parts whose secret is among these bytes."""
    return {part for part, secret in SECRETS.items() if secret in recorded}
