"""The stages on one tenant, without Dagster, so that tests of the rules stay quick."""

import json
import uuid
from contextlib import contextmanager
from types import SimpleNamespace

from msgspec.structs import replace

from concelier_pipeline.cli.render.output import json_array
from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.operations.verify import verify
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.flaw import flaw_document
from concelier_pipeline.settings import load_settings
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline.stages.backfill.choice import parse_repositories
from concelier_pipeline.stages.backfill.stage import BackfillRequest, backfill
from concelier_pipeline.stages.cache.stage import fill_cache
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.stages.epss.stage import publish_epss
from concelier_pipeline.stages.findings.stage import update_findings
from concelier_pipeline.stages.link.stage import link_and_publish
from concelier_pipeline.stages.observe.read.intake import InputBatch
from concelier_pipeline.stages.observe.stage import observe
from concelier_pipeline.stages.run import open_run
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import load_state


def _files(inputs):
    for number, item in enumerate(inputs):
        if isinstance(item, InputFile):
            yield item
        elif isinstance(item, dict | list):
            yield InputFile(f"{number}.json", json.dumps(item).encode())
        else:
            yield from iter_files([item])


class Pipeline:
    """Inputs are records, paths or InputFiles."""

    def __init__(self, settings, tenant="default"):
        self.settings = settings
        self.tenant = tenant

    def another(self):
        """An empty tenant beside this one. Observation ids, and so digests, differ between tenants."""
        return Pipeline(self.settings, f"t{uuid.uuid4().hex[:12]}")

    def open(self, full=False):
        return open_run(self.settings, self.tenant, str(uuid.uuid4()), full)

    @contextmanager
    def store(self):
        with open_store(self.settings, self.tenant, create=True) as store:
            yield store

    def ingest(self, *inputs):
        with self.open() as run:
            return observe(run, [InputBatch(_files(inputs))])

    def run(self, *inputs, feed="files", snapshot=False, source=None, allow_removals=False, replay=False, full=False):
        deliveries = [InputBatch(_files(inputs), feed, snapshot, source)] if inputs or snapshot else []
        with self.open(full or replay) as run:
            observed = observe(run, deliveries, allow_removals, replay)
            epss = publish_epss(run)
            linked, cached, watched, emitted = link_and_publish(run), fill_cache(run), update_findings(run), emit(run)
            digest = load_state(run.store).digest
        return SimpleNamespace(
            id=run.id,
            observed=observed,
            epss=epss,
            linked=linked,
            cached=cached,
            watched=watched,
            emitted=emitted,
            digest=digest,
        )

    def backfill(self, until=None, **repositories):
        """Each keyword names a repository. The settings are read again, since a backfill lists its feeds there."""
        named = parse_repositories([f"{name}={place}" for name, place in repositories.items()], self.settings.home)
        try:
            with self.open() as run:
                return backfill(run, BackfillRequest(named, until))
        finally:
            written = load_settings(self.settings.home).tenants
            self.settings = replace(self.settings, tenants=self.settings.tenants | written)

    def run_whole(self, *inputs, **options):
        """Reads the inputs as a snapshot, so that they count as a whole database and its packages are checked."""
        return self.run(*inputs, feed="database", snapshot=True, **options)

    def state(self):
        with self.store() as store:
            return load_state(store)

    def show(self, advisory_id, as_of=None):
        with self.store() as store:
            catalog = catalog_of(store, as_of)
            return json.loads(canonical_json(flaw_document(catalog, look_up(catalog, advisory_id))))

    def export(self, what, *arguments, as_of=None):
        with self.store() as store:
            documents = getattr(exports, what)(catalog_of(store, as_of), *arguments)
            return json.loads(b"".join(json_array(documents)))

    def members(self):
        """By linkset, its members' advisory ids."""
        return {one["advisoryId"]: {m["advisoryId"] for m in one["members"]} for one in self.export("linksets")}

    def conflicts(self, advisory_id):
        return {conflict["reason"]: conflict["values"] for conflict in self.show(advisory_id)["conflicts"]}

    def faults(self):
        """What `verify` finds, by check."""
        with self.open() as run:
            return {name: result.faults for name, result in verify(run).items() if result.failed}
