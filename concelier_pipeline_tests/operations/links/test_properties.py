"""Random arrivals, removals, links, unlinks and withdrawals, over so few ids that they keep colliding."""

import random
from collections import Counter

import pytest

from concelier_pipeline.model.errors import AmbiguousError, NotFoundError, UsageError
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.settings import Settings
from concelier_pipeline_tests.support.links import edit, edits
from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.records import cve, osv

RECORDS = [f"{source}-{number}" for source in ("GHSA", "GO", "RUSTSEC") for number in (1, 2, 3)]
CVES = [cve(number) for number in (1, 2, 3)]
PURLS = [f"pkg:npm/{name}@{version}" for name in ("left", "right") for version in ("1.5.0", "2.5.0")]
STEPS = 30


def random_record(draw, name, day):
    aliases = draw.sample([*RECORDS, *CVES, "X-1"], draw.choice([0, 0, 0, 0, 0, 1, 1, 2]))
    return osv(
        name,
        *aliases,
        day=day,
        summary=draw.choice(["One", "Other", f"Duplicate of {draw.choice(CVES)}"]),
        package=draw.choice(["left", "right"]),
        span=("0", draw.choice(["2.0.0", "3.0.0"])),
        urls=[f"https://github.com/quill/pad/commit/{draw.choice('abcdef') * 40}"],
    )


def random_edit(draw, pipeline):
    standing = [listed for listed in edits(pipeline) if not listed.withdrawal]
    if standing and draw.random() < 0.2:
        listed = draw.choice(standing)
        return listed.action, listed.record, listed.flaw, True
    linksets = pipeline.export("linksets")
    suggested = [edge for linkset in linksets for edge in linkset["relationships"] if edge["type"] == "duplicate"]
    if suggested and draw.random() < 0.15:
        edge = draw.choice(suggested)
        return "refusal", edge["source"], edge["target"], False
    if draw.random() < 0.4:
        linkset = max(draw.sample(linksets, 2), key=lambda linkset: len(linkset["aliases"]))
        return "unlink", draw.choice(linkset["aliases"] or RECORDS), linkset["advisoryId"], False
    record, flaw = sorted((linkset["advisoryId"] for linkset in draw.sample(linksets, 2)), key=is_cve)
    return "link", record, flaw, False


def records_by_linkset(pipeline):
    return {
        linkset["advisoryId"]: {f"{member['source']}:{member['advisoryId']}" for member in linkset["members"]}
        for linkset in pipeline.export("linksets")
    }


def findings(pipeline):
    return {(found.purl, found.advisory_id, found.verdict) for found in report(pipeline, *PURLS).findings}


def check_edit(pipeline, request):
    """Saves the edit, and checks that exactly what its preview listed has happened."""
    preview, expected, found_before = (
        edit(pipeline, *request, dry_run=True),
        records_by_linkset(pipeline),
        findings(pipeline),
    )
    edit(pipeline, *request, seen=preview.seen)
    for move in preview.linksets:
        expected[move.advisory_id] = expected.get(move.advisory_id, set()).union(move.gains) - set(move.loses)
    assert records_by_linkset(pipeline) == {name: records for name, records in expected.items() if records}
    previewed = {
        (change.package, flaw) for change in preview.effects.versions for flaw in (change.advisory_id, change.moved_to)
    }
    assert {(purl.partition("@")[0], flaw) for purl, flaw, _ in found_before ^ findings(pipeline)} <= previewed


@pytest.mark.parametrize("seed", range(2))
def test_each_step_gives_the_linksets_of_a_full_rebuild(embedded, tmp_path, seed):
    draw, made = random.Random(seed), Counter()
    current = {name: random_record(draw, name, 1) for name in (*RECORDS, *CVES[:2])}
    mirrors = {}
    embedded.run_whole(*current.values())
    for day in range(2, STEPS + 2):
        if draw.random() < 0.65:
            request = random_edit(draw, embedded)
            try:
                check_edit(embedded, request)
            except (UsageError, NotFoundError, AmbiguousError):
                continue
            made[request[0]] += 1
        elif draw.random() < 0.3:
            name = draw.choice(RECORDS)
            mirrors[name] = random_record(draw, name, day)
            embedded.run(mirrors[name], source="mirror")
        else:
            for name in draw.sample(RECORDS, 2):
                current[name] = random_record(draw, name, day)
            current.pop(draw.choice([*RECORDS, *CVES]), None)
            embedded.run_whole(*current.values(), allow_removals=True)
        assert embedded.state().digest == embedded.run(full=True).digest, day
        linksets = records_by_linkset(embedded)
        assert len(set().union(*linksets.values())) == len(current) + len(mirrors)
        for name, records in linksets.items():
            assert {record.partition(":")[2] for record in records if is_cve(record.partition(":")[2])} <= {name}
    assert embedded.faults() == {}
    assert made["link"]
    assert made["unlink"]

    for listed in (listed for listed in edits(embedded) if not listed.withdrawal):
        edit(embedded, listed.action, listed.record, listed.flaw, withdraw=True)
    untouched = Pipeline(Settings(home=tmp_path / "other"))
    untouched.run(*mirrors.values(), source="mirror")
    assert untouched.run_whole(*current.values()).digest == embedded.state().digest
