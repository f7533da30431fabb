import pytest

from concelier_pipeline_tests.store.rows import opened


@pytest.fixture
def store(any_store):
    with opened() as store:
        yield store


@pytest.fixture
def other(store):
    """A second connection to the same tenant."""
    with opened() as other:
        yield other
