import json

from msgspec.structs import replace

from concelier_pipeline.model.event import EVENT_TYPES, FINDING_UPDATED, OBSERVATION_UPDATED, topic_of
from concelier_pipeline.operations import resend
from concelier_pipeline.queries.delivery import delivery_status, event_counts
from concelier_pipeline.settings import load_settings
from concelier_pipeline.stages.emit.deliver import released_span
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv


def records(count, first=0):
    return [osv(f"GHSA-{number}", cve(number), package="widget") for number in range(first, first + count)]


def oversized():
    """Its event is over 1 MiB."""
    return osv("GHSA-large", *(f"OTHER-{number}-{'x' * 230}" for number in range(4500)))


def ids(events):
    return [event["event_id"] for event in events]


class Publisher(Pipeline):
    def __init__(self, tenant="default", **changes):
        super().__init__(replace(load_settings(), **changes), tenant)

    def log(self, event_type=OBSERVATION_UPDATED):
        with self.store() as store:
            return [json.loads(event.body) for event in released_span(store, event_type, 0)]

    def status(self):
        with self.store() as store:
            return delivery_status(store, self.settings)

    def counts(self):
        with self.store() as store:
            return event_counts(store)

    def flush(self, carried=None, most=None):
        return resend.flush(self.settings, self.tenant, carried, most)

    def replay(self, event_type=OBSERVATION_UPDATED, **span):
        with self.store() as store:
            return resend.resend(self.settings, store, event_type, **span)

    def spool_files(self, pattern="sbom*.jsonl"):
        return sorted((self.settings.home / "spool" / self.tenant).glob(pattern))

    def assert_delivered_once(self, broker):
        for event_type in EVENT_TYPES:
            logged, carried = self.log(event_type), broker.events(topic_of(event_type))
            assert logged or event_type == FINDING_UPDATED
            assert sorted(carried, key=lambda e: e["event_id"]) == sorted(logged, key=lambda e: e["event_id"])
        status = self.status()
        assert (status.unsent, status.spooled, status.trouble(self.tenant), self.spool_files("*.jsonl*")) == (
            0,
            0,
            None,
            [],
        )
