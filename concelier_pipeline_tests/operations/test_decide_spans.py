"""A decision covers only what its author saw: its spans, its record, and a view that is still current."""

import json

import pytest

from concelier_pipeline import Advisories, NotFoundError, OutdatedError, UsageError
from concelier_pipeline.queries.osv import protocol
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.tables import DECISIONS, DecisionRow
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import entry, finding, verdicts
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, denial, osv

A, RANGE, STATUS = cve(1), "range-disagree", "status-disagree"
GONE = "2025-01-01T00:00:00Z"


def record(name, *spans, **fields):
    return osv(name, A, affected=[entry("npm", "widget", fixed, start) for start, fixed in spans], **fields)


# The two disagree from 1.3.0 to 1.4.0, and on all of 2.0.x below 2.0.5.
GHSA = record("GHSA-a", ("0", "1.4.0"), ("2.0.0", "2.0.5"))
PYSEC = record("PYSEC-1", ("0", "1.3.0"))


def decide(reason=RANGE, name=A, **ruling):
    return Advisories().decide(name, reason, **{"why": "We read the fix.", "author": "curator"} | ruling)


def at(pipeline, *versions):
    return [verdicts(pipeline, f"pkg:npm/widget@{version}").get(A) for version in versions]


def queue():
    return Advisories().search(decision="open", conflict=RANGE).linkset.tolist()


def test_each_span_is_listed_and_can_follow_its_own_source(pipeline):
    pipeline.run(GHSA, PYSEC)
    listed = Advisories().disputed_spans()[["versions", "source", "verdict"]].to_numpy().tolist()
    assert listed == [
        [versions, *side]
        for versions in (">=1.3.0 <1.4.0", ">=2.0.0 <2.0.5")
        for side in (("ghsa", "affected"), ("pysec", "unaffected"))
    ]
    [first] = decide(prefer="pysec", spans="1.3.5")
    assert (at(pipeline, "1.3.0", "2.0.0"), queue(), first["openSpans"]) == ([None, "disputed"], [A], 1)
    decide(prefer="ghsa", spans=pipeline.show(A)["disputedSpans"][1]["id"])
    assert (at(pipeline, "1.3.0", "2.0.0"), queue()) == ([None, "affected"], [])
    Advisories().withdraw(A, RANGE, why="Wrong branch.", decision_id=first["id"])
    assert (at(pipeline, "1.3.0", "2.0.0"), queue()) == (["disputed", "affected"], [A])


def test_a_span_that_was_taken_over_does_not_fall_back_to_the_earlier_decision(embedded):
    embedded.run(GHSA, PYSEC)
    decide(prefer="pysec")
    [later] = made = decide(prefer="ghsa", spans="2.0.1")
    assert (made.replaced, at(embedded, "1.3.0", "2.0.1")) == ([], [None, "affected"])
    Advisories().withdraw(A, RANGE, why="Unsure.", decision_id=later["id"])
    assert at(embedded, "1.3.0", "2.0.1") == [None, "disputed"]


def test_it_reopens_when_a_side_of_any_of_its_spans_changes(embedded):
    embedded.run(GHSA, PYSEC, record("GHSA-b", ("0", "1.0.0"), ("1.1.0", "1.2.0")))
    decide(prefer="pysec")
    # This record is no claim of the conflict, which names only 1.3.0.
    embedded.run(record("GHSA-b", ("0", "1.0.0"), ("2.0.0", "2.0.3"), day=2))
    assert ([made["state"] for made in embedded.show(A)["decisions"]], queue()) == (["reopened"], [A])
    assert "decision-reopened" in Advisories().history(A).to_csv()


def test_a_decision_without_spans_covers_the_span_of_the_version_that_its_author_saw(embedded):
    embedded.run(GHSA, PYSEC)
    [drafted] = decide(prefer="pysec", dry_run=True)
    old_keys = ("id", "advisoryId", "reason", "prefer", "scorer", "why", "author", "at", "expiresAt", "claims")
    with embedded.store() as store, store.transaction():
        body = json.dumps({key: drafted[key] for key in old_keys}).encode()
        store.add(DECISIONS, [DecisionRow(1, A, drafted["at"], 0, body)])
    assert embedded.conflicts(A)[RANGE] == ["pkg:npm/widget@1.3.0"]
    assert (at(embedded, "1.3.0", "1.3.9", "2.0.0"), queue()) == ([None, None, "disputed"], [A])


def test_one_record_of_a_source_can_be_followed(embedded):
    embedded.run(GHSA | osv("GHSA-a", A, vector=HIGH, affected=GHSA["affected"]), osv("GHSA-b", A, vector=MEDIUM))
    decide("severity-disagree", prefer="ghsa", record="ghsa-b")
    assert finding(embedded, "pkg:npm/widget@1.0.0").band == "medium"


@pytest.mark.parametrize(
    ("ruling", "cause"),
    [
        (
            {"prefer": "pysec", "spans": "1.0.0"},
            r"no disputed span '1.0.0'; its spans are: s\w+ \(pkg:npm/widget >=1.3",
        ),
        ({"prefer": "pysec", "spans": []}, "list of spans is empty"),
        ({"prefer": "pysec", "record": "GHSA-a"}, "it has: PYSEC-1"),
        ({"acknowledge": True, "record": "GHSA-a"}, "either prefer"),
        ({"prefer": "pysec", "spans": "1.3.0", "reason": STATUS}, "only a range-disagree"),
    ],
)
def test_a_wrong_span_or_record_stores_nothing(embedded, ruling, cause):
    embedded.run(GHSA, PYSEC)
    with pytest.raises(UsageError, match=cause):
        decide(**ruling)
    assert Advisories().decisions().empty


def test_a_write_on_an_outdated_view_is_refused_and_a_repeated_one_is_stored_once(embedded):
    embedded.run(GHSA, PYSEC)
    seen = embedded.show(A)["seen"][RANGE]
    assert decide(prefer="ghsa", seen=seen) == decide(prefer="ghsa", seen=seen)
    with pytest.raises(OutdatedError, match="curator's: follow ghsa"):
        decide(prefer="pysec", author="second", seen=seen)
    seen = embedded.show(A)["seen"][RANGE]
    assert [old["prefer"] for old in decide(prefer="pysec", seen=seen).replaced] == ["ghsa"]
    with pytest.raises(OutdatedError):
        Advisories().withdraw(A, RANGE, why="Not ghsa.", seen=seen)
    seen = embedded.show(A)["seen"][RANGE]
    assert Advisories().withdraw(A, RANGE, why="No.", seen=seen) == Advisories().withdraw(
        A, RANGE, why="No.", seen=seen
    )
    seen = embedded.show(A)["seen"][RANGE]
    embedded.run(record("PYSEC-1", ("0", "1.2.0"), day=2))
    with pytest.raises(OutdatedError):
        decide(prefer="pysec", seen=seen)
    assert Advisories().decisions().state.tolist() == ["withdrawn", "withdrawn"]


def test_a_batch_is_previewed_saved_as_shown_and_undone_as_one(embedded):
    def flaw(number, retracting):
        named = osv(f"GHSA-{number}", cve(number), package=f"p{number}", vector=CRITICAL)
        return named, denial(f"{retracting}-{number}", cve(number))

    embedded.run(*flaw(1, "PYSEC"), *flaw(2, "PYSEC"), *flaw(3, "GO"))
    batch = {"reason": STATUS, "name": None, "where": {"source": "ghsa"}, "prefer": "pysec"}
    outdated = decide(**batch, dry_run=True)
    assert (outdated.effects["silenced"], [skipped["advisoryId"] for skipped in outdated.skipped]) == (
        [made["advisoryId"] for made in outdated],
        [cve(3)],
    )
    embedded.run(*flaw(4, "PYSEC"))
    with pytest.raises(OutdatedError):
        decide(**batch, seen=outdated.seen)
    preview = decide(**batch, dry_run=True)
    saved, again = decide(**batch, seen=preview.seen), decide(**batch, seen=preview.seen)
    assert (len(saved), len(Advisories().decisions()), again.batch) == (3, 3, saved.batch)
    decide(STATUS, cve(4), acknowledge=True)
    undone = Advisories().undo_batch(saved.batch, why="Too hasty.")
    assert (len(undone), [skipped["advisoryId"] for skipped in undone.skipped]) == (2, [cve(4)])
    assert verdicts(embedded, "pkg:npm/p1@1.0.0") == {A: "affected"}
    assert Advisories().decisions().query("state == 'standing'").linkset.tolist() == [cve(4)]
    with pytest.raises(NotFoundError):
        Advisories().undo_batch(saved.batch, why="Once more.")


def test_a_source_that_only_retires_its_record_cannot_clear_the_flaw(embedded):
    retired = osv("PYSEC-1", A, withdrawn=GONE, day=2)
    embedded.run(GHSA, denial("PYSEC-1", A))
    decide(STATUS, prefer="pysec")
    assert not verdicts(embedded, "pkg:npm/widget@1.0.0")
    embedded.run(retired)
    assert verdicts(embedded, "pkg:npm/widget@1.0.0") == {A: "affected"}
    assert Advisories().decisions().state.tolist() == ["reopened"]
    with pytest.raises(UsageError, match="pysec only retired its own record"):
        decide(STATUS, prefer="pysec")
    batch = decide(STATUS, None, where={"source": "pysec"}, prefer="pysec")
    assert (list(batch), [skipped["advisoryId"] for skipped in batch.skipped]) == ([], [A])
    assert [made["state"] for made in decide(STATUS, prefer="ghsa")] == ["standing"]


def test_denying_a_flaw_clears_no_package_that_a_source_names_later(embedded):
    def naming(*packages, day):
        return osv("GHSA-a", A, affected=[entry("npm", name, "2.0.0", "0") for name in packages], day=day)

    embedded.run(naming("widget", "sprocket", day=1), denial("PYSEC-1", A))
    decide(STATUS, prefer="pysec")
    embedded.run(naming("widget", day=2))
    assert not verdicts(embedded, "pkg:npm/widget@1.0.0")
    embedded.run(naming("widget", "gadget", day=3))
    assert verdicts(embedded, "pkg:npm/gadget@1.0.0") == {A: "affected"}
    assert list(Advisories().search(decision="reopened")["linkset"]) == [A]


def test_a_batch_leaves_decided_spans_alone(embedded):
    embedded.run(GHSA, PYSEC)
    decide(prefer="ghsa", spans="2.0.0")
    decide(name=None, where={"source": "pysec"}, prefer="pysec")
    assert at(embedded, "1.3.0", "2.0.0") == [None, "affected"]


def test_a_served_record_loses_only_the_versions_that_were_cleared(embedded):
    listing = GHSA | {"affected": [GHSA["affected"][0] | {"versions": ["1.2.0", "1.3.1"]}, GHSA["affected"][1]]}
    embedded.run(listing, PYSEC)
    decide(prefer="pysec", spans="1.3.0")
    with embedded.store() as store:
        first, second = protocol.vulnerability(catalog_of(store), "GHSA-a")["affected"]
    assert (first["ranges"][0]["events"], first["versions"]) == ([{"introduced": "0"}, {"fixed": "1.3.0"}], ["1.2.0"])
    assert second["ranges"] == GHSA["affected"][1]["ranges"]


def test_the_command_shows_the_spans_and_says_what_a_choice_changes(embedded, tmp_path):
    embedded.run(GHSA, PYSEC)
    components = [{"type": "library", "name": "widget", "purl": f"pkg:npm/widget@{v}"} for v in ("1.3.1", "2.0.1")]
    (sbom := tmp_path / "bom.json").write_text(json.dumps({"bomFormat": "CycloneDX", "components": components}))
    Advisories().watch("shop", sbom)
    shown = " ".join(concelier("show", A).stdout.split())
    assert "pkg:npm/widget >=2.0.0 <2.0.5 ghsa pysec s" in shown
    ruling = ["decide", A, "--reason", RANGE, "--prefer", "pysec", "--span", "2.0.1"]
    assert "with --why" in concelier(*ruling, status=2).stderr
    assert "concelier correct" in concelier(*ruling, "--span", ">=2.0.0 <2.0.2", "--dry-run", status=2).stderr
    preview = concelier(*ruling, "--dry-run").stdout
    assert "does not record your choice" in preview
    ruling += ["--why", "Backported."]
    assert "disputed → suppressed:\n  pkg:npm/widget  >=2.0.0 <2.0.5\n" in preview
    assert "Watched products:\n  shop  pkg:npm/widget@2.0.1  disputed → suppressed\nSpans of" in preview
    assert len(concelier_json(*ruling, "--seen", preview.partition("--seen ")[2].split()[0])["decisions"]) == 1
