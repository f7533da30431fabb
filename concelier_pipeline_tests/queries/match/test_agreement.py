"""Every way of asking about a version gives the same answer, on seeded random records."""

import json
import random

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.packages.versions.schemes import sort_key
from concelier_pipeline.queries.flaw import flaw_of
from concelier_pipeline.queries.osv import protocol
from concelier_pipeline.snapshot.catalog import catalog_of, look_up
from concelier_pipeline.web.pages.version_lines import version_lines
from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.records import cve, denial, osv

FLAWS = range(1, 121)
BOUNDS = [f"{major}.{minor}.0" for major in (1, 2, 3) for minor in (0, 4, 10)]
VERSIONS = ["0.9.0", *BOUNDS, "1.5.0", "2.0.0-rc.1", "2.99.0", "4.0.0"]
STATUSES = ["affected"] * 3 + ["unaffected", "unknown"]


def purl(number, version):
    return f"pkg:npm/p{number}@{version}"


def cve_item(rng):
    """One item of a CVE 5 product's `versions`, in any of the ways in which authors write them."""
    low, high = sorted(rng.sample(BOUNDS, 2), key=BOUNDS.index, reverse=rng.random() < 0.03)
    item = {"status": rng.choice(STATUSES)}
    if rng.random() < 0.3:
        return item | {"version": rng.choice([low, low, f"< {high}", f">= {low}, <= {high}", f"before {high}", "2.x"])}
    item |= {
        "version": rng.choice([low] * 5 + ["0", "unspecified", high]),
        rng.choice(["lessThan", "lessThan", "lessThanOrEqual"]): rng.choice([high] * 6 + ["*", f"{high[0]}.*", "soon"]),
        "versionType": rng.choice(["semver"] * 6 + ["custom"] * 3 + ["git", "date", "rpm"]),
    }
    if rng.random() < 0.25:
        item["changes"] = [{"at": at, "status": rng.choice(STATUSES[2:])} for at in rng.sample(BOUNDS, 2)]
    return item


def cve_record(rng, number):
    def product():
        names = {"packageURL": f"pkg:npm/p{number}", "cpes": [f"cpe:2.3:a:quill:p{number}:*:*:*:*:*:*:*:*"]}
        default = rng.choice(["unaffected", "unaffected", "unknown", "affected", None])
        versions = [cve_item(rng) for _ in range(rng.choice([0, 1, 1, 1, 2, 2, 3]))]
        return names | {"versions": versions} | ({"defaultStatus": default} if default else {})

    affected = [product() for _ in range(rng.choice([1, 1, 2]))]
    return {"cveMetadata": {"cveId": cve(number)}, "containers": {"cna": {"affected": affected}}}


def osv_record(rng, advisory_id, number):
    bounds = sorted(rng.sample(BOUNDS, rng.randint(1, 4)), key=BOUNDS.index)
    events = [
        {rng.choice(["fixed", "fixed", "last_affected"]) if at % 2 else "introduced": bound}
        for at, bound in enumerate(["0"] * rng.randint(0, 1) + bounds)
    ]
    entry = {
        "package": {"ecosystem": "npm", "name": f"p{number}"},
        "ranges": [{"type": "SEMVER", "events": events}],
        "versions": rng.sample(VERSIONS, rng.choice([0, 0, 1])),
    }
    if rng.random() < 0.2:
        entry["database_specific"] = {"last_known_affected_version_range": f"<= {rng.choice(BOUNDS)}"}
    return (denial if rng.random() < 0.1 else osv)(advisory_id, cve(number), affected=[entry])


def load_disagreeing_sources(pipeline, rng):
    records = [osv_record(rng, f"GHSA-{number}", number) for number in FLAWS]
    for number in FLAWS:
        others = cve_record(rng, number), *(osv_record(rng, f"{name}-{number}", number) for name in ("ACME", "GHSA-B"))
        records += rng.sample(others, rng.randint(1, 3))
    pipeline.run(*records, feed="database", snapshot=True)


def decide_at_random(rng):
    advisories = Advisories()
    conflicts = advisories.conflicts().query("reason in ('range-disagree', 'status-disagree')")
    for (flaw, reason), claims in conflicts.groupby(["linkset", "reason"], observed=True):
        if rng.random() < 0.7:
            advisories.decide(flaw, reason, why="Drawn by lot.", prefer=rng.choice(sorted(set(claims["source"]))))
    for (flaw, span), sides in advisories.disputed_spans().groupby(["linkset", "span"], observed=True):
        if rng.random() < 0.3:
            source, record = rng.choice(sides[["source", "advisory_id"]].to_numpy().tolist())
            advisories.decide(flaw, "range-disagree", why="Drawn by lot.", prefer=source, record=record, spans=span)


def findings_by_question(pipeline, questions):
    return {finding.purl: finding for finding in report(pipeline, *questions).findings}


@pytest.mark.parametrize("seed", [1, 2])
def test_a_purl_and_a_cpe_get_the_same_answer_from_one_record(embedded, seed):
    rng = random.Random(seed)
    embedded.run(*(cve_record(rng, number) for number in FLAWS))
    cpes = {purl(number, version): f"cpe:2.3:a:quill:p{number}:{version}" for number in FLAWS for version in VERSIONS}
    answers = report(embedded, *cpes, *cpes.values())
    found = {finding.purl: (finding.verdict, finding.claims) for finding in answers.findings}
    assert {asked: found.get(asked) for asked in cpes} == {asked: found.get(cpe) for asked, cpe in cpes.items()}
    upgrades = {upgrade.purl: (upgrade.to, upgrade.fixes, upgrade.remaining) for upgrade in answers.upgrades}
    assert {asked: upgrades.get(asked) for asked in cpes} == {asked: upgrades.get(cpe) for asked, cpe in cpes.items()}
    assert {found.get(asked, [None])[0] for asked in cpes} == {"affected", "unknown", None}


def test_the_osv_protocol_answers_exactly_where_match_has_a_finding(embedded):
    rng = random.Random(3)
    load_disagreeing_sources(embedded, rng)
    decide_at_random(rng)
    questions = [purl(number, version) for number in FLAWS[:70] for version in VERSIONS]
    answers = report(embedded, *questions)
    findings = {finding.purl: finding for finding in answers.findings}
    with embedded.store() as store:
        queries = [protocol.Query(protocol.QueriedPackage(purl=asked)) for asked in questions]
        results = protocol.query_batch(catalog_of(store), embedded.settings, queries)["results"]
    for asked, result in zip(questions, results, strict=True):
        served = {record["id"].removeprefix("x_") for record in result.get("vulns", ())}
        claims = findings[asked].claims if asked in findings else ()
        assert bool(served) == (asked in findings), asked
        assert served <= {claim.advisory_id for claim in claims if claim.verdict != "unaffected"}, asked
    assert findings
    assert answers.suppressed


def scanner_calls_affected(record, version):
    """OSV's own evaluation, as a scanner that reads the mirror does it."""
    asked = sort_key("semver", version)
    for entry in [] if "withdrawn" in record else record["affected"]:
        if version in entry.get("versions", ()):
            return True
        for stated in entry.get("ranges", ()):
            inside = False
            for [(kind, bound)] in (event.items() for event in stated["events"]):
                at = sort_key("semver", bound)
                if bound == "0" or at < asked or (at == asked and kind != "last_affected"):
                    inside = kind == "introduced"
            if inside:
                return True
    return False


@pytest.mark.filterwarnings("ignore:Statements that OSV cannot express")
def test_a_scanner_that_reads_the_mirror_misses_no_affected_version_and_follows_decisions(embedded, tmp_path):
    rng = random.Random(4)
    load_disagreeing_sources(embedded, rng)
    decide_at_random(rng)
    Advisories().export_osv(tmp_path / "mirror")
    records = [json.loads(path.read_text()) for path in (tmp_path / "mirror/npm").glob("*.json")]
    findings = findings_by_question(embedded, [purl(number, version) for number in FLAWS for version in VERSIONS])
    accused = 0
    for number in FLAWS:
        of_flaw = [record for record in records if cve(number) in (record["id"], *record.get("aliases", ()))]
        for version in VERSIONS:
            if (finding := findings.get(purl(number, version))) and finding.verdict != "unknown":
                accused += 1
                assert any(scanner_calls_affected(record, version) for record in of_flaw), finding
    assert accused > len(FLAWS)
    cleared = report(embedded, *(purl(number, version) for number in FLAWS for version in VERSIONS)).suppressed
    for finding in cleared:
        version = finding.purl.rpartition("@")[2]
        # OSV cannot start a range just above a version, so the last version of a span may stay in a record.
        last_versions = {span.versions.end for decision in finding.decisions for span in decision.own_spans}
        of_flaw = (record for record in records if finding.advisory_id in (record["id"], *record.get("aliases", ())))
        assert version in last_versions or not any(scanner_calls_affected(record, version) for record in of_flaw), (
            finding
        )
    assert cleared


def test_a_pages_version_line_shows_what_match_says(embedded):
    load_disagreeing_sources(embedded, random.Random(5))
    findings = findings_by_question(embedded, [purl(number, version) for number in FLAWS for version in VERSIONS])
    compared = 0
    with embedded.store() as store:
        catalog = catalog_of(store)
        flaws = {number: flaw_of(catalog, look_up(catalog, cve(number))) for number in FLAWS}
    for number, flaw in flaws.items():
        for drawing in version_lines(flaw.linkset, flaw.members).drawings:
            for version in VERSIONS:
                piece = sum(starts_at_or_below(piece.label, version) for piece in drawing.pieces[1:])
                drawn = {speaker.name: words[piece] for speaker, words in drawing.rows}
                if finding := findings.get(purl(number, version)):
                    claimed = {
                        claim.advisory_id: "silent" if claim.silent else claim.verdict for claim in finding.claims
                    }
                    assert {name: word.replace("past-fix", "silent") for name, word in drawn.items()} == claimed
                    compared += 1
                else:
                    assert set(drawn.values()).isdisjoint({"affected", "unknown"})
                    assert "silent" not in drawn.values() or "unaffected" in drawn.values()
    assert compared > len(FLAWS)


def starts_at_or_below(label, version):
    """Reads a piece's label, such as `1.4.0`, `> 1.4.0` or `> 2.*`, as a person does."""
    start, asked = sort_key("semver", label.removeprefix("> ").replace("*", "9999")), sort_key("semver", version)
    return start < asked or (start == asked and not label.startswith(">"))
