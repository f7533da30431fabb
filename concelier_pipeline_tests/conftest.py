import os

import pytest
from hypothesis import HealthCheck, settings

from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.support.pipeline import Pipeline

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

os.environ["DAGSTER_DISABLE_TELEMETRY"] = "1"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Every test has a home of its own, and none of the developer's settings."""
    for variable in [name for name in os.environ if name.startswith(("CONCELIER_", "OTEL_"))]:
        monkeypatch.delenv(variable)
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    monkeypatch.delenv("NVD_API_KEY", raising=False)
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(params=["sqlite"])
def any_store(request, home):
    """Runs a test once on each kind of store. Processes that the test starts find it in the environment."""
    return request.param


@pytest.fixture
def pipeline(any_store):
    return Pipeline(load_settings())


@pytest.fixture
def embedded(home):
    """A pipeline on SQLite alone, for tests in which the kind of store plays no part."""
    return Pipeline(load_settings())
