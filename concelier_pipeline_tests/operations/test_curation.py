"""The tenant's own source: saving a curator's record, and what may never change one."""

import itertools
import json

import pytest
from msgspec.structs import replace

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.curation import OWN_SOURCE, Correction
from concelier_pipeline.model.errors import NotReadyError, UsageError
from concelier_pipeline.model.event import OBSERVATION_UPDATED
from concelier_pipeline.model.times import now
from concelier_pipeline.operations.curation import curating, rows_after
from concelier_pipeline.queries.dataset.selection import select_records
from concelier_pipeline.queries.match.gaps import Extents
from concelier_pipeline.queries.tables.scoreboard import scoreboard_lines
from concelier_pipeline.settings import TenantSettings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.stages.observe.ingest import Request
from concelier_pipeline.stages.observe.repair.take_back import plan
from concelier_pipeline_tests.support.kills import Killed, dying_in_transaction
from concelier_pipeline_tests.support.records import cve, osv

FLAW = osv("GHSA-a", cve(1), package="widget", summary="The widget leaks")


def record(flaw=None, package="pkg:npm/widget", **changes):
    made = Correction(
        record_id="LOCAL-1",
        flaw=flaw or cve(1),
        author="tester",
        why="Read the fix.",
        at=now(),
        package=package,
        release="",
        range="vers:npm/<3.0.0",
        claims=(),
    )
    return replace(made, **changes)


def save(pipeline, *records):
    with pipeline.store() as store, curating(store, pipeline.settings) as curation:
        curation.save(records)


def test_a_record_is_published_at_once_and_a_withdrawal_is_a_revision(pipeline):
    first = pipeline.run(FLAW)
    before = pipeline.show(cve(1))
    save(pipeline, record())
    after = pipeline.show(cve(1))
    assert [member["source"] for member in after["members"]] == [OWN_SOURCE, "ghsa"]
    assert all(after[key] == before[key] for key in ("title", "source", "aliases", "conflicts"))
    assert pipeline.show("LOCAL-1")["advisoryId"] == cve(1)
    assert pipeline.show(cve(1), as_of=first.id)["members"] == before["members"]
    save(pipeline, record(is_withdrawn=True))
    assert pipeline.state().released[OBSERVATION_UPDATED] == 3
    digest = pipeline.state().digest
    assert pipeline.run(replay=True).digest == digest
    assert pipeline.show(cve(1))["members"][0]["status"] == "withdrawn"
    assert not pipeline.faults()


def test_a_record_follows_its_flaw_and_never_names_it(embedded):
    embedded.run(osv("PYSEC-1", package="widget"), osv("ZZZ-1", "PYSEC-1"), feed="all", snapshot=True)
    save(embedded, record("PYSEC-1"))
    assert embedded.members() == {"PYSEC-1": {"PYSEC-1", "ZZZ-1", "LOCAL-1"}}
    embedded.run(osv("ZZZ-1", "PYSEC-1", cve(1), day=2))
    assert embedded.members() == {cve(1): {"PYSEC-1", "ZZZ-1", "LOCAL-1"}}
    embedded.run(osv("OTHER-1"), feed="all", snapshot=True, allow_removals=True)
    assert embedded.members()[cve(1)] == {"ZZZ-1", "LOCAL-1"}
    embedded.run(osv("ZZZ-1", cve(1), day=3))
    assert embedded.members()["PYSEC-1"] == {"LOCAL-1"}
    assert not embedded.faults()


def test_the_preview_has_the_rows_that_a_save_gives(embedded):
    embedded.run(osv("GHSA-b", cve(1), cve(2), package="widget"))
    on_bundle = record("GHSA-b")
    with embedded.store() as store:
        previewed = rows_after(catalog_of(store), [on_bundle])
        save(embedded, on_bundle)
        assert previewed["GHSA-B"].content_hash == catalog_of(store).rows(["GHSA-B"])["GHSA-B"].content_hash
    assert embedded.members() == {cve(1): {"GHSA-b"}, cve(2): {"GHSA-b"}, "GHSA-b": {"GHSA-b", "LOCAL-1"}}


def test_no_input_forges_or_removes_a_record(embedded):
    embedded.run(FLAW, osv("LOCAL-1", package="other"), feed="local", snapshot=True)
    save(embedded, saved := record())
    forged = json.loads(canonical_json(replace(saved, range=None, at=now())))
    embedded.run(forged, {"advisoryId": "LOCAL-1", "source": OWN_SOURCE, "aliases": [cve(1)]})
    embedded.run(forged, FLAW, source=OWN_SOURCE)
    embedded.run(FLAW, feed="local", snapshot=True, allow_removals=True)
    for request in (Request(source=OWN_SOURCE), Request(snapshot=OWN_SOURCE)):
        with pytest.raises(UsageError, match="invalid"):
            request.checked()
    with embedded.store() as store:
        for name in ("LOCAL-1", f"{OWN_SOURCE}:LOCAL-1", embedded.show(cve(1))["builtByJobId"]):
            with pytest.raises(UsageError, match="--withdraw"):
                plan(store, [name])
    [own] = [copy for copy in embedded.export("observations") if copy["source"] == OWN_SOURCE]
    assert own["modifiedAt"] == saved.at


def test_the_records_are_private_and_no_database(embedded):
    embedded.run_whole(FLAW)
    save(embedded, record(package="pkg:pypi/widget", range=None))
    with embedded.store() as store:
        catalog = catalog_of(store)
        assert select_records(catalog, ()).hidden == {f"{OWN_SOURCE}:LOCAL-1"}
        assert {ecosystem for ecosystem, _ in Extents(catalog).holdings} == {"npm"}
        assert {line.source for line in scoreboard_lines(catalog)} == {"ghsa"}


def test_a_save_beside_a_run_is_refused_and_stores_nothing(embedded):
    embedded.run(FLAW)
    embedded.settings = replace(embedded.settings, lease_wait_seconds=0)
    with embedded.open() as run, run.lease(), pytest.raises(NotReadyError, match="busy"):
        save(embedded, record())
    # Between two of its steps, a run holds no lease.
    embedded.ingest(osv("GHSA-b", cve(1)))
    with pytest.raises(NotReadyError, match="busy"):
        save(embedded, record())
    assert OWN_SOURCE not in embedded.state().sources


def test_a_save_leaves_a_changed_policy_to_a_run(embedded):
    embedded.run(FLAW)
    embedded.settings = replace(embedded.settings, tenants={"default": TenantSettings(ranks={"ghsa": 9})})
    save(embedded, record())
    assert not embedded.state().linked_policy.ranks


def test_a_killed_save_stores_nothing_or_is_finished_by_the_next(embedded):
    outcomes = set()
    for number in itertools.count():
        tenant = embedded.another()
        tenant.run(FLAW)
        try:
            with dying_in_transaction(tenant, number):
                save(tenant, record())
            break
        except Killed:
            pass
        with tenant.store() as store, curating(store, tenant.settings):
            state = tenant.state()
        outcomes.add(state.revisions)
        assert state.released[OBSERVATION_UPDATED] == state.revisions == len(tenant.show(cve(1))["members"])
        assert not tenant.faults()
    assert outcomes == {1, 2}
