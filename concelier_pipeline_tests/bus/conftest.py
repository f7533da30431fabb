import pytest

from concelier_pipeline_tests.support.brokers import SERVERS


@pytest.fixture(params=SERVERS)
def broker(request, tmp_path, monkeypatch):
    """Set in the environment, and not yet started."""
    server = SERVERS[request.param](tmp_path / "broker")
    monkeypatch.setenv("CONCELIER_BUS_URL", server.url)
    yield server
    server.kill()
