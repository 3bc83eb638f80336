import pytest
from icap_peer import IcapPeer


@pytest.fixture
def peer():
    """A scripted ICAP service."""
    with IcapPeer() as peer:
        yield peer
