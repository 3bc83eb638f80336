"""Certificates as arguments, as bundles, and altered in ways that `cert` does not offer."""

import base64
import hashlib

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from harness import Cert, program, run


def as_client(cert):
    return ["--cert", cert.pem, "--key", cert.key]


def bundle(world, *certs):
    path = world.file("bundle.pem")
    path.write_text("".join(cert.pem.read_text() for cert in certs))
    return path


def cert_command(*arguments, code=0, **options):
    """Runs `hopseal-middlebox cert`. Returns its output, or its message if `code` is a failure."""
    done = run(program("middlebox"), "cert", *arguments, text=True, **options)
    assert done.returncode == code, done.stderr
    return done.stderr if code else done.stdout


def revoke(ca, *arguments):
    """Returns the CA's list."""
    cert_command("revoke", *arguments, "--ca", ca.prefix)
    return ca.prefix.with_suffix(".crl")


def openssl(*arguments, **options):
    done = run("openssl", *arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def public_key(cert, form="DER"):
    return openssl("pkey", "-in", cert.key, "-pubout", "-outform", form)


def pin(cert):
    return "sha256//" + base64.b64encode(hashlib.sha256(public_key(cert)).digest()).decode()


def signed_again(world, cert, start=None, end=None, extensions=()):
    """The same certificate and key, with other dates or more extensions."""
    old = x509.load_pem_x509_certificate(cert.pem.read_bytes())
    builder = x509.CertificateBuilder(
        old.issuer,
        old.subject,
        old.public_key(),
        x509.random_serial_number(),
        extensions=[*old.extensions, *extensions],
    )
    builder = builder.not_valid_before(start or old.not_valid_before)
    builder = builder.not_valid_after(end or old.not_valid_after)
    signer = serialization.load_pem_private_key(world.ca.key.read_bytes(), None)
    signed, new = builder.sign(signer, hashes.SHA256()), Cert(world.file("cert"))
    new.pem.write_bytes(signed.public_bytes(serialization.Encoding.PEM))
    new.key.write_bytes(cert.key.read_bytes())
    return new
