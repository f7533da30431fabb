import os
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
import stamina

from concelier_pipeline.feeds.live import download, nvd_api
from concelier_pipeline.feeds.live.spec import parse_feeds
from concelier_pipeline.queries.feeds import FETCH_PREFIX, FetchState, feed_statuses
from concelier_pipeline.stages.fetch.stage import fetch
from concelier_pipeline.stages.observe.ingest import Request, ingest
from concelier_pipeline.store.state import load_document
from concelier_pipeline_tests.support.feed_servers import Service


@pytest.fixture(autouse=True)
def _direct_and_impatient(monkeypatch):
    for variable in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(variable)
    monkeypatch.setattr(nvd_api, "RATE_SECONDS", 0)
    with stamina.set_testing(True, attempts=100, cap=True):
        yield


@pytest.fixture
def service():
    with Service() as started:
        yield started


@pytest.fixture(params=[404, 403])
def mirror(request, service):
    """An object store answers 403 for a file that it does not have."""
    service.absent = request.param
    return service


@pytest.fixture
def elsewhere():
    with Service() as started:
        yield started


@pytest.fixture
def clock(monkeypatch):
    """Its `now` is the time at which a fetch begins."""
    state = SimpleNamespace(now=datetime(2025, 3, 10, 12, 17, tzinfo=UTC))
    monkeypatch.setattr(download, "datetime", type("Clock", (datetime,), {"now": staticmethod(lambda _: state.now)}))
    return state


class Feeds:
    """Fetching and ingesting, on a pipeline."""

    def __init__(self, pipeline):
        self.pipeline = pipeline

    def fetch(self, *texts, allow_removals=False):
        with self.pipeline.open() as run:
            return fetch(run, parse_feeds(texts, run.settings.home).values(), allow_removals).feeds

    def ingest(self, **request):
        with self.pipeline.open() as run:
            return ingest(run, Request(**request))

    def refresh(self, text, allow_removals=False):
        (fetched,) = self.fetch(text, allow_removals=allow_removals).values()
        observed = self.ingest(allow_removals=allow_removals)
        changes = {name: count for name in ("added", "revised", "removed") if (count := getattr(observed, name))}
        return SimpleNamespace(error=fetched.error, warnings=fetched.warnings, changes=changes, observed=observed)

    def sync(self, text, allow_removals=False):
        """The changes made by a refresh that must succeed."""
        result = self.refresh(text, allow_removals)
        assert (result.error, result.observed.rejections) == (None, [])
        return result.changes

    def statuses(self):
        with self.pipeline.store() as store:
            return {status.name: status for status in feed_statuses(store, self.pipeline.settings)}

    def bad_files(self, name):
        return self.statuses()[name].bad_files

    def cursor(self, name):
        with self.pipeline.store() as store:
            return load_document(store, FETCH_PREFIX + name, FetchState).cursor


@pytest.fixture
def feeds(embedded):
    return Feeds(embedded)


@pytest.fixture
def feeds_on_any_store(pipeline):
    return Feeds(pipeline)
