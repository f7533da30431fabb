import os

import pytest
from hypothesis import HealthCheck, settings

from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.support import mongo
from concelier_pipeline_tests.support.pipeline import Pipeline

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"


def pytest_configure(config):
    config.addinivalue_line("markers", "mongo: needs a MongoDB server")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home of its own, and none of the developer's settings."""
    for variable in [name for name in os.environ if name.startswith(("CONCELIER_", "OTEL_"))]:
        monkeypatch.delenv(variable)
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.delenv("NVD_API_KEY", raising=False)
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def mongod(tmp_path_factory):
    with mongo.running(tmp_path_factory.mktemp("mongod")) as server:
        yield server


@pytest.fixture
def mongo_database(mongod, home, monkeypatch):
    """Points the settings at an empty MongoDB database, and gives it as other tools see it."""
    monkeypatch.setenv("CONCELIER_STORE_URL", mongod.url())
    return mongod.empty()


@pytest.fixture(params=["sqlite", pytest.param("mongo", marks=pytest.mark.mongo)])
def any_store(request, home):
    """Runs a test once on each kind of store. Processes that the test starts find it in the environment."""
    if request.param == "mongo":
        request.getfixturevalue("mongo_database")
    return request.param


@pytest.fixture
def pipeline(any_store):
    return Pipeline(load_settings())


@pytest.fixture
def embedded(home):
    """A pipeline on SQLite alone, for tests in which the kind of store plays no part."""
    return Pipeline(load_settings())
