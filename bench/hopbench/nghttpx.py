"""nghttpx as one process. It verifies its next hop and logs only errors."""

from .lab import GROUP, LOOPBACK, ORIGIN, SUITE, Daemon, Lab


def http(lab: Lab, next_hop: Daemon, onward: str) -> Daemon:
    """An HTTP proxy that speaks the protocol `onward` to its next hop."""
    address = lab.address(LOOPBACK)
    cert, key = lab.origin_keys()
    backend = next_hop.address
    command = [
        *("nghttpx", "--conf=/dev/null", "--single-process", "--workers=1", "--log-level=ERROR"),
        *("--no-ocsp", "--no-via", f"--cacert={lab.ca}", f"--ecdh-curves={GROUP}"),
        *(f"--tls13-ciphers={SUITE}", f"--tls13-client-ciphers={SUITE}"),
        f"--frontend={address.host.ip},{address.port}",
        f"--backend={backend.host.ip},{backend.port};;tls;sni={ORIGIN};proto={onward}",
        *(str(key), str(cert)),
    ]
    return lab.start(lab.on_group(command), address, lab.own_core())
