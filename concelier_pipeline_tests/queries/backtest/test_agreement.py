"""A back-test tells the same story as a match at each publication."""

import random

import pytest

from concelier_pipeline.queries.backtest.backtesting import backtest
from concelier_pipeline.queries.match.matching import match
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.tables import PUBLICATIONS
from concelier_pipeline_tests.snapshot.test_past import PURLS, RECORDS, random_record


def holds(period, at):
    return period.since <= at and (period.until is None or at < period.until)


@pytest.mark.parametrize("seed", range(12))
def test_a_backtest_agrees_with_a_match_at_every_publication(embedded, seed):
    seeded_random, current = random.Random(seed), {}
    for _ in range(10):
        current |= {name: random_record(seeded_random, name) for name in seeded_random.sample(RECORDS, 3)}
        current.pop(seeded_random.choice([*RECORDS, *[None] * 5]), None)
        embedded.run_whole(*current.values(), allow_removals=True)
    with embedded.store() as store:
        flaws = backtest(catalog_of(store), embedded.settings, PURLS).flaws
        assert flaws
        for (at,) in store.select(PUBLICATIONS, ["at"]):
            findings = match(catalog_of(store, at), embedded.settings, PURLS).findings
            reported = [(flaw, period) for flaw in flaws for period in flaw.findings if holds(period, at)]
            assert {(flaw.purl, period.advisory_id, period.verdict) for flaw, period in reported} == {
                (finding.purl, finding.advisory_id, finding.verdict) for finding in findings
            }
            for finding in findings:
                calling = {
                    calls.source
                    for flaw, period in reported
                    if (flaw.purl, period.advisory_id) == (finding.purl, finding.advisory_id)
                    for calls in flaw.sources
                    if any(said.state == "affected" and holds(said, at) for said in calls.periods)
                }
                assert calling >= {claim.source for claim in finding.claims if claim.verdict == "affected"}
            affected = {finding.purl for finding in findings if finding.verdict != "unknown"}
            assert affected == {
                flaw.purl
                for flaw in flaws
                for calls in flaw.sources
                if any(said.state == "affected" and holds(said, at) for said in calls.periods)
            }
