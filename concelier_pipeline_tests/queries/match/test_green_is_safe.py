"""Whatever happens to an advisory database on its way to a tenant, a flawed package never passes the gate.

The oracle is `Upstream`, which shares no code with the pipeline. `GREEN_SEEDS=100-400` tries more histories.
"""

import gzip
import os
import random
from contextlib import nullcontext, suppress
from typing import NamedTuple

import pytest
import stamina

from concelier_pipeline import Advisories
from concelier_pipeline.feeds.live.spec import FeedSpec
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.operations.dump import dump
from concelier_pipeline.operations.restore import checked_manifest, restore
from concelier_pipeline.queries.osv import protocol
from concelier_pipeline.queries.watches.findings import stored_findings
from concelier_pipeline.settings import load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.stages.fetch.stage import fetch
from concelier_pipeline.stages.observe.ingest import Request, ingest
from concelier_pipeline_tests.support.feed_servers import Service, as_json, publish_osv, zipped
from concelier_pipeline_tests.support.kills import Killed, dying_in_transaction
from concelier_pipeline_tests.support.matching import distro, report
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import CRITICAL
from concelier_pipeline_tests.support.sboms import cyclonedx, saved

FIRST_SEED, LAST_SEED = map(int, os.environ.get("GREEN_SEEDS", "9-17").split("-"))
PACKAGES = [f"p{number}" for number in range(24)]
PURLS = {package: f"pkg:pypi/{package}@5.0" for package in PACKAGES}
# A version that is written as a number cannot be read, so its package gets an `unknown` finding.
FIXES = ["2.0", "2.0", "9.0", "9.0", "9.0", 9.1]


class FlawEdition(NamedTuple):
    advisory_id: str
    package: str
    day: int
    fixed: str | float

    @property
    def record(self):
        record = distro(self.advisory_id, "PyPI", self.package, self.fixed, vector=CRITICAL)
        return record | {"modified": f"{2000 + self.day}-01-01T00:00:00Z"}


class Upstream:
    """The true database. Each day it gains records and revises some, and now and then it drops one."""

    def __init__(self, rng):
        self._rng, self._day, self._count = rng, 0, 0
        self.editions = {}
        self._add(12)

    def _add(self, count):
        for _ in range(count):
            self._count += 1
            name = f"PYSEC-{self._count}"
            self.editions[name] = [FlawEdition(name, self._rng.choice(PACKAGES), self._day, self._rng.choice(FIXES))]

    def next_day(self):
        self._day += 1
        for editions in self._rng.sample(list(self.editions.values()), self._rng.choice([0, 1, 3])):
            editions.append(editions[-1]._replace(day=self._day, fixed=self._rng.choice(FIXES)))
        if self._rng.random() < 0.2:
            del self.editions[self._rng.choice(list(self.editions))]
        self._add(self._rng.choice([0, 1, 2, 7]))

    @property
    def today(self):
        return [editions[-1] for editions in self.editions.values()]

    def flawed(self, offered):
        """Returns the packages that a record calls affected in its last offered edition, and in every later one."""
        last = {flaw.advisory_id: flaw for flaw in sorted(offered, key=lambda flaw: flaw.day)}
        return {
            flaw.package
            for name, flaw in last.items()
            if name in self.editions
            and all(float(later.fixed) > 5 for later in self.editions[name] if later.day >= flaw.day)
        }


def damaged(rng, data):
    cut = rng.randrange(1, len(data))
    errors = b"<html>Bad gateway</html>", b'{"message": "slow down"}'
    return rng.choice([data[:cut], data[:cut], data[:cut] + bytes(len(data) - cut), data[cut:], b"", *errors])


class RandomHistory:
    """Does random things to one tenant, and remembers what each run that still stands was offered."""

    def __init__(self, seed, pipeline, service, folder):
        self.rng = random.Random(seed)
        self.upstream, self.pipeline, self.service, self.folder = Upstream(self.rng), pipeline, service, folder
        self.reader, self.offered, self.log = pipeline.another(), {}, []
        self.is_rough = self.was_covered = self.has_fetched = False

    def run(self, offered=(), feed=None, pipeline=None, **request):
        pipeline = pipeline or self.pipeline
        is_killed = bool(offered) and self.is_rough and self.rng.random() < 0.15
        death = dying_in_transaction(pipeline, self.rng.randrange(20)) if is_killed else nullcontext()
        with suppress(Killed), death, pipeline.open(request.get("replay", False)) as run:
            fetch(run, [FeedSpec("osv:PyPI", feed)] if feed else [])
            ingest(run, Request(**request))
            if offered:
                self.offered[run.id] = offered
        self.log.append(f"  run {run.id[:4]}{', perhaps killed' * is_killed}")
        pipeline.run()

    def maybe_damaged(self, files):
        count = self.rng.choice([0, 0, 1, 1, 2, 8]) if self.is_rough else 0
        bad = {name: damaged(self.rng, files[name]) for name in self.rng.sample(sorted(files), min(count, len(files)))}
        self.log += [f"  {name}: {data[:50]!r}, {len(data)} bytes" for name, data in bad.items()]
        return files | bad

    def saved(self, flaws, name):
        files = {f"{flaw.advisory_id}.json": as_json(flaw.record) for flaw in flaws}
        shape = self.rng.choice(["folder", "folder", "zip", "list", "gzip"])
        if shape == "zip":
            files = {"all.zip": zipped(self.maybe_damaged(files))}
        elif shape == "list":
            files = {"all.json": as_json([flaw.record for flaw in flaws])}
        elif shape == "gzip":
            files = {"all.jsonl.gz": gzip.compress(b"\n".join(files.values()), mtime=0)}
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        for earlier in folder.iterdir():
            earlier.unlink()
        if shape == "folder" or self.rng.random() < 0.4:
            files = self.maybe_damaged(files)
        for file, data in files.items():
            (folder / file).write_bytes(data)
        return (folder,)

    def snapshot(self):
        name = self.rng.choice(["pypa", "pypa", "copy"])
        self.run(self.upstream.today, paths=self.saved(self.upstream.today, name), snapshot=name)

    def plain_files(self):
        some = self.upstream.today[-self.rng.randrange(1, 9) :]
        self.run(some, paths=self.saved(some, f"files{len(self.log)}"))

    def live_feed(self):
        records = [flaw.record for flaw in self.upstream.today]
        publish_osv(self.service, records)
        members = {f"{record['id']}.json": as_json(record) for record in records}
        self.service.files["/PyPI/all.zip"] = zipped(self.maybe_damaged(members))
        newest = [f"/PyPI/{flaw.advisory_id}.json" for flaw in self.upstream.today[-8:]]
        self.service.files |= self.maybe_damaged({name: self.service.files[name] for name in newest})
        # A feed that has never worked has offered nothing.
        if self.has_fetched and self.rng.random() < 0.2:
            self.service.files |= self.maybe_damaged({"/PyPI/all.zip": self.service.files["/PyPI/all.zip"]})
        self.run(self.upstream.today, feed=self.service.url)
        self.has_fetched |= not self.log[-1].endswith("killed")

    def take_back(self):
        if self.offered:
            run_id = self.rng.choice([*self.offered, *list(self.offered)[-1:] * 3])
            self.log.append(f"  of {run_id[:4]}")
            with suppress(NotFoundError):
                self.run(take_back=(run_id,))
                del self.offered[run_id]

    def mend_and_take_back(self):
        self.is_rough = False
        self.snapshot()
        run_id, _ = self.offered.popitem()
        try:
            self.run(take_back=(run_id,))
        except NotFoundError:
            self.offered[run_id] = self.upstream.today
        self.is_rough = True

    def replay(self):
        self.run(replay=True)

    def dump_and_restore(self):
        path = self.folder / "dump.zip"
        with self.pipeline.open() as run, path.open("wb") as out:
            dump(run, out)
        restored = Pipeline(load_settings(self.folder / f"home{len(self.log)}"))
        with restored.open() as run:
            restore(run, path, checked_manifest(path))
        self.pipeline = restored
        restored.run(full=True)

    def mirror(self):
        with suppress(NotFoundError):
            Advisories(home=self.pipeline.settings.home).export_osv(self.folder / "mirror")
            self.run(feed=(self.folder / "mirror").as_uri(), pipeline=self.reader)
            self.check(self.reader)

    def check(self, pipeline):
        """Returns how many packages pass the gate."""
        flawed = self.upstream.flawed([flaw for flaws in self.offered.values() for flaw in flaws])
        try:
            found = report(pipeline, *PURLS.values())
        except NotFoundError:
            return 0
        red = {finding.purl for finding in found.findings if finding.reaches("low")}
        green = set(PURLS.values()) - red - {gap.component for gap in found.unchecked if gap.fails_gate}
        story = "\n".join(self.log)
        assert not {package for package in flawed if PURLS[package] in green}, story
        with pipeline.store() as store:
            for package in sorted(flawed)[-3:]:
                asked = protocol.Query(protocol.QueriedPackage(purl=PURLS[package]))
                with suppress(protocol.NotCoveredError):
                    assert protocol.query(catalog_of(store, None), pipeline.settings, asked), story
            watched = {finding.purl for *_, finding in stored_findings(catalog_of(store, None))}
        self.was_covered |= bool(green)
        # A watch has a finding for a gap only in an ecosystem that was covered before.
        if pipeline is self.pipeline and self.was_covered:
            assert all(PURLS[package] in watched or watched - set(PURLS.values()) for package in flawed), story
        return len(green)


@pytest.mark.filterwarnings("ignore:These hold only some records", "ignore:Statements that OSV cannot express")
@pytest.mark.parametrize("seed", range(FIRST_SEED, LAST_SEED + 1))
def test_no_history_lets_a_flawed_package_pass(embedded, tmp_path, seed):
    embedded.run()
    Advisories().watch("shop", saved(tmp_path / "bom.json", cyclonedx(*PURLS.values())))
    with Service() as service, stamina.set_testing(True):
        history = RandomHistory(seed, embedded, service, tmp_path)
        usual = history.rng.choice([history.snapshot, history.live_feed])
        if seed % 3:
            usual()
            assert history.check(embedded), "a sound delivery must let the sound packages pass"
        history.is_rough = True
        others = history.snapshot, history.live_feed, history.plain_files, history.replay, history.dump_and_restore
        steps = [usual] * 6 + [history.take_back, history.mend_and_take_back, history.mirror] * 2 + [*others]
        for step in history.rng.choices(steps, k=8):
            history.upstream.next_day()
            history.log.append(step.__name__)
            step()
            history.check(history.pipeline)
