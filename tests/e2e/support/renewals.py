"""Files that a test replaces under a running program."""

import datetime
import fcntl
import itertools
import os
import signal
from contextlib import contextmanager

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from field_pki import leaf_of
from harness import Cert, wait_until
from operator_tools import events

_numbers = itertools.count(1)


def from_now(seconds):
    now = datetime.datetime.now(datetime.UTC).replace(tzinfo=None)
    return now + datetime.timedelta(seconds=seconds)


def crl(ca, *revoked, starts=-60, ends=86400):
    """The bytes of a list, which the CA's own file does not learn of. Times count from now."""
    builder = x509.CertificateRevocationListBuilder(
        leaf_of(ca).subject, from_now(starts), from_now(ends)
    ).add_extension(x509.CRLNumber(next(_numbers)), False)
    for cert in revoked:
        entry = x509.RevokedCertificateBuilder(leaf_of(cert).serial_number, from_now(-60))
        builder = builder.add_revoked_certificate(entry.build())
    key = serialization.load_pem_private_key(ca.key.read_bytes(), None)
    return builder.sign(key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM)


def put(path, content):
    """Replaces the file in one step, with bytes or with another file's."""
    draft = path.with_name(path.name + ".draft")
    draft.write_bytes(content if isinstance(content, bytes) else content.read_bytes())
    draft.rename(path)
    return path


def live(world, cert, into=None):
    """A copy of the certificate and its key, in files of the test's own."""
    into = into or Cert(world.file("live"))
    put(into.pem, cert.pem)
    put(into.key, cert.key)
    return into


@contextmanager
def logging(daemon, event, words=""):
    """Waits, after the block, for a new such event."""
    before = len(events(daemon, event))
    yield
    wait_until(lambda: any(words in each for each in events(daemon, event)[before:]), event)


@contextmanager
def unopenable(path, content):
    """Replaces the file with one that others wait to open until the block ends, as on a disk that
    does not answer. The kernel breaks such a lease by itself after 45 s."""
    draft = path.with_name(path.name + ".draft")
    draft.write_bytes(content.read_bytes())
    asked = []
    handler = signal.signal(signal.SIGIO, lambda *_: asked.append(True))
    held = os.open(draft, os.O_RDONLY)
    try:
        fcntl.fcntl(held, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        draft.rename(path)
        yield lambda: wait_until(lambda: asked, "an open to stick")
    finally:
        os.close(held)
        signal.signal(signal.SIGIO, handler)
