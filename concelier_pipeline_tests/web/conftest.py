import os
from contextlib import ExitStack
from unittest.mock import patch

import pytest

from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.api import serving
from concelier_pipeline_tests.support.pipeline import Pipeline


@pytest.fixture(scope="session")
def common_home(tmp_path_factory):
    return tmp_path_factory.mktemp("served")


@pytest.fixture(scope="session")
def common_server(common_home):
    """One server for the tests that need no settings of their own. Each has its own tenant in it."""
    own = {name: value for name, value in os.environ.items() if not name.startswith(("CONCELIER_", "OTEL_"))}
    with ExitStack() as stack:
        with patch.dict(os.environ, own, clear=True):
            server = stack.enter_context(serving(CONCELIER_HOME=str(common_home)))
        yield server


@pytest.fixture
def tenant(common_home):
    return Pipeline(Settings(common_home)).another()


@pytest.fixture
def client(common_server, tenant):
    return common_server.client(tenant.tenant)


@pytest.fixture
def owner(common_server, tenant):
    return common_server.owner(tenant.tenant)
