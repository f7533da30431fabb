import json

import pytest
import tomlkit

from concelier_pipeline.operations.watch import put_watch
from concelier_pipeline.settings import load_settings
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import osv
from concelier_pipeline_tests.support.sboms import cyclonedx
from concelier_pipeline_tests.support.webhook import running_webhook


class Notifying(Pipeline):
    def configure(self, *notify, feeds=(), **settings):
        tenants = {"default": {"notify": list(notify), "feeds": list(feeds)}}
        self.settings.home.mkdir(exist_ok=True)
        (self.settings.home / "concelier.toml").write_text(tomlkit.dumps(settings | {"tenants": tenants}))
        self.settings = load_settings()

    def watch(self, name, *purls):
        with self.store() as store:
            put_watch(store, name, json.dumps(cyclonedx(*purls)).encode(), {}, "tester")


@pytest.fixture
def hook():
    with running_webhook() as server:
        yield server


@pytest.fixture
def other_hook():
    with running_webhook() as server:
        yield server


@pytest.fixture
def shop(home):
    """A tenant that covers npm, and watches a product with one package and no finding."""
    tenant = Notifying(load_settings())
    tenant.watch("shop", "pkg:npm/widget@1.0.0")
    tenant.run_whole(osv("GHSA-other", package="other"))
    return tenant
