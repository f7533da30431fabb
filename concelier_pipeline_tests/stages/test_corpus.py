"""The real advisories kept beside the checkout."""

import csv
from collections import Counter

import pytest

from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.queries.exports import current_observations
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Present
from concelier_pipeline.store.packing import decompress
from concelier_pipeline.store.protocol import get_one
from concelier_pipeline.store.tables import UPSTREAM
from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.paths import shared
from concelier_pipeline_tests.support.pipeline import Pipeline
from concelier_pipeline_tests.support.verdict_labels import labels_and_matches


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    """Returns a tenant that holds the whole corpus, and what its run observed."""
    tenant = Pipeline(Settings(tmp_path_factory.mktemp("corpus")))
    return tenant, tenant.run(shared("corpus/full")).observed


def test_the_corpus_gives_the_figures_of_an_independent_reading(corpus):
    embedded, observed = corpus
    assert (observed.read, observed.added, observed.rejected) == (77_098, 74_917, 0)
    tally = embedded.state().tally
    # That reading has six linksets fewer, and two more such conflicts: it fuses flaws that only share an alias.
    assert (tally["linksets"], tally["under-cve"], tally["bundles"]) == (47_601, 37_762, 1_194)
    assert tally["reason cvss-disagree"] == 5_088
    assert len(embedded.show("CVE-2023-44487")["members"]) == 25
    assert [member["source"] for member in embedded.show("CVE-2024-53899")["members"]] == [
        "bit",
        "cve",
        "ghsa",
        "pysec",
    ]
    assert set(embedded.conflicts("CVE-2024-53899")) == {"cvss-disagree", "severity-disagree"}
    assert len({embedded.show(cve)["advisoryId"] for cve in embedded.show("RUSTSEC-2020-0014")["covers"]}) == 8


def test_matches_keep_their_recall_and_precision_against_outside_answers(corpus):
    """Each row tells whether one advisory affects one purl, according to OSV.dev, Trivy or Anchore's labels.

    Our answer is yes if that record calls the purl affected. Where a row names a CVE, any record of that flaw may.
    """
    tenant, _ = corpus
    with shared("corpus/other/outside-answers.tsv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    affected = {
        (finding.purl, advisory_id)
        for finding in report(tenant, *{row["purl"] for row in rows}).findings
        for claim in finding.claims
        if claim.verdict == "affected"
        for advisory_id in (claim.advisory_id, finding.advisory_id)
    }
    answers = Counter((row["affected"], (row["purl"], row["advisory"]) in affected) for row in rows)
    found, missed, false_alarms = answers["yes", True], answers["yes", False], answers["no", True]
    assert len(rows) == 3_082
    assert found / (found + missed) >= 1_264 / 1_299, "recall fell below 97.3%"
    assert found / (found + false_alarms) >= 1_264 / 1_312, "precision fell below 96.3%"


def test_each_conflict_that_is_said_to_change_a_verdict_shows_in_a_match(corpus):
    labelled = labels_and_matches(corpus[0])
    assert sum(effect == "verdict" for effect, _ in labelled.values()) > 500
    assert [conflict for conflict, label in labelled.items() if label in (("verdict", False), ("fix", True))] == []
    assert labelled["CVE-2023-39553", "package-disagree"] == ("verdict", True)


def test_real_edits_rebuild_what_they_touch_and_match_a_fresh_build(embedded, tmp_path):
    embedded.run(shared("corpus/revisions/before"))
    before = {one["advisoryId"]: one for one in embedded.export("linksets")}
    ran = embedded.run(shared("corpus/revisions/after"))
    changed = [one for one in embedded.export("linksets") if one != before.get(one["advisoryId"])]
    assert 0 < len(changed) == ran.linked.written < len(before) / 4
    assert ran.linked.examined < 2 * len(changed)

    with embedded.store() as store:
        rows = [row for page in current_observations(Present(store)) for row in page]
        current = [InputFile(f"{row.id}.json", decompress(get_one(store, UPSTREAM, row.id).data)) for row in rows]
    assert Pipeline(Settings(home=tmp_path / "fresh")).run(*current).digest == ran.digest
