import pytest

from streamnb.archive import following
from tests.archive.archives import archiving, caught_up


@pytest.fixture
def url(server):
    return server.url


@pytest.fixture(autouse=True)
def _writes_often(monkeypatch):
    monkeypatch.setattr(following, "_WRITE_SECONDS", 0.05)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "archive"


@pytest.fixture
def start_archiver(stack, url, client, folder):
    def start(**options):
        client.status()
        stack.enter_context(archiving(folder, url, **options))
        caught_up(client, folder)
        return folder

    return start


@pytest.fixture
def archive(start_archiver):
    """The folder of an archive that follows `client`'s model from its start."""
    return start_archiver()
