"""A preview lists every change that a decision makes to a match, and no other."""

import random
from collections import Counter

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.queries.effects.comparing import MOST_OF_PRODUCT
from concelier_pipeline.queries.flaw import flaw_of
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline_tests.support.matching import entry
from concelier_pipeline_tests.support.random_flaws import (
    VERSIONS,
    assert_previewed,
    is_in,
    matched,
    random_flaw,
)
from concelier_pipeline_tests.support.records import cpe_match, cve, denial, nvd_record, osv
from concelier_pipeline_tests.support.sboms import cyclonedx, saved

RANGE = "range-disagree"
REASONS = [RANGE, RANGE, RANGE, "status-disagree", "severity-disagree", "cvss-disagree"]


def random_request(rng, pipeline, flaw):
    """Returns a method of `Advisories`, a conflict and the options, or None if the flaw has no such conflict."""
    with pipeline.store() as store:
        catalog = catalog_of(store)
        views = flaw_of(catalog, look_up(catalog, flaw.advisory_id)).views
    if not (reasons := [reason for reason in REASONS if reason in views]):
        return None
    view = views[rng.choice(reasons)]
    if view.live and rng.random() < 0.4:
        return "withdraw", view.reason, {"decision_id": rng.choice([None, rng.choice(view.live).id])}
    span = rng.choice(view.spans) if view.spans and rng.random() < 0.6 else None
    choices = [choice._asdict() for choice in view.choices(span and [span])]
    return "decide", view.reason, rng.choice([*choices, *choices, {"acknowledge": True}]) | {"spans": span and span.id}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_decision_or_its_withdrawal_changes_exactly_what_its_preview_lists(embedded, seed, tmp_path):
    rng = random.Random(seed)
    flaws = [random_flaw(rng, number) for number in range(1, 31)]
    embedded.run(*(record for flaw in flaws for record in flaw.records))
    advisories, before, changed, kinds = Advisories(), matched(embedded, flaws), 0, Counter()
    watched = {place.asked_as(rng.choice(VERSIONS)) for flaw in flaws for place in flaw.places[:3]}
    advisories.watch("shop", saved(tmp_path / "bom.json", cyclonedx(*sorted(watched))))
    for step in range(4):
        changes, touched = [], set()
        for flaw in flaws:
            if request := random_request(rng, embedded, flaw):
                method, reason, options = request
                write = getattr(advisories, method)
                preview = write(flaw.advisory_id, reason, why=f"Step {step}.", dry_run=True, **options)
                write(flaw.advisory_id, reason, why=f"Step {step}.", seen=preview.seen, **options)
                changes += preview.effects["versions"]
                touched.update(change["purl"] for change in preview.effects["watched"])
                if preview.effects["versions"]:
                    kinds.update([method, reason, *(name for name in ("record", "spans") if options.get(name))])
        after = matched(embedded, flaws)
        differing = (asked for asked in before | after if before.get(asked) != after.get(asked))
        assert touched == watched.intersection(place.asked_as(version) for place, version, _ in differing)
        changed, before = changed + assert_previewed(changes, flaws, before, after), after
    assert changed > 300
    assert set(kinds) == {"decide", "withdraw", "record", "spans", *REASONS}


def test_the_spans_of_a_conflict_are_the_versions_that_a_match_calls_disputed(embedded):
    rng = random.Random(3)
    flaws = [random_flaw(rng, number) for number in range(1, 41)]
    # An erratum is in a linkset of its own, and so is no side of a conflict.
    embedded.run(*(record for flaw in flaws for record in flaw.records if "upstream" not in record))
    reported, compared = matched(embedded, flaws, VERSIONS), 0
    for flaw in flaws:
        spans = embedded.show(flaw.advisory_id)["disputedSpans"]
        for place in flaw.places:
            of_place = [span for span in spans if (span["package"], span["release"]) == (place.package, place.release)]
            own = [
                span for span in of_place if not any(side["product"] for side in span["affected"] + span["unaffected"])
            ]
            for version in VERSIONS if own else ():
                is_disputed = reported.get((place, version, flaw.advisory_id), {}).get("verdict") == "disputed"
                assert any(is_in(span["versions"], place, version) for span in own) == is_disputed, (place, version)
                compared += is_disputed
    assert compared > 100


def denied():
    return Advisories().decide(cve(1), "status-disagree", prefer="go", why="No flaw.", dry_run=True).effects


def test_a_package_with_many_versions_is_listed(embedded):
    versions = [f"1.0.{number}" for number in range(MOST_OF_PRODUCT + 1)]
    listing = {"package": {"ecosystem": "npm", "name": "widget"}, "versions": versions}
    embedded.run(osv("GHSA-a", cve(1), affected=[listing]), denial("GO-1", cve(1)))
    changes = (change for change in denied()["versions"] if change["before"]["verdict"] == "affected")
    assert [change["versions"]["start"] for change in changes] == versions


def test_a_product_with_too_many_versions_to_list_is_named_and_so_is_its_silenced_flaw(embedded):
    matches = [cpe_match("a:quill:widget", EndExcluding=f"1.{number}") for number in range(MOST_OF_PRODUCT + 1)]
    embedded.run(nvd_record(1, *matches), denial("GO-1", cve(1)))
    effects = denied()
    assert (effects["versions"], effects["unlisted"], effects["silenced"]) == ([], ["cpe:2.3:a:quill:widget"], [cve(1)])


@pytest.mark.parametrize(
    ("name", "fields"),
    [("DSA-1-1", {"urls": [f"https://security-tracker.debian.org/tracker/{cve(1)}"]}), (f"DEBIAN-{cve(1)}", {})],
)
def test_an_erratum_that_names_the_flaw_only_in_a_link_or_in_its_id_is_previewed(embedded, name, fields):
    erratum = osv(name, affected=[entry("Debian:12", "heron", "2-1", "0")], **fields)
    embedded.run(osv("GHSA-a", cve(1), package="widget"), denial("GO-1", cve(1)), erratum)
    assert {change["packageKey"] for change in denied()["versions"]} == {"npm:widget", "deb:debian/heron"}
