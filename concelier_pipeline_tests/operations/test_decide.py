import pytest

from concelier_pipeline import Advisories, NotFoundError, UsageError
from concelier_pipeline.model.times import now
from concelier_pipeline_tests.support import matching
from concelier_pipeline_tests.support.command import concelier, concelier_json
from concelier_pipeline_tests.support.matching import finding, report, verdicts
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, MEDIUM, cve, cve_record, denial, osv

A, RANGE, SEVERITY, STATUS = cve(1), "range-disagree", "severity-disagree", "status-disagree"
DISPUTED, AGREED = "pkg:npm/widget@2.5.0", "pkg:npm/widget@1.0.0"


def ghsa(fix="2.0.0", **fields):
    return osv("GHSA-a", A, **{"package": "widget", "span": ("0", fix), "vector": CRITICAL} | fields)


def go(fix="3.0.0", **fields):
    return osv("GO-1", A, **{"package": "widget", "span": ("0", fix), "vector": MEDIUM} | fields)


def decide(reason=RANGE, name=A, **ruling):
    return Advisories().decide(name, reason, **{"why": "We read the fix.", "author": "curator"} | ruling)


def states(pipeline, as_of=None):
    return [one["state"] for one in pipeline.show(A, as_of)["decisions"]]


def found(decision, **filters):
    return Advisories().search(decision=decision, **filters).linkset.tolist()


def test_match_follows_a_decision_and_nothing_else_changes(pipeline):
    pipeline.run(ghsa(), go())
    before = pipeline.state(), pipeline.export("cache"), pipeline.export("linksets")
    assert verdicts(pipeline, DISPUTED) == {A: "disputed"}
    decide(prefer="ghsa")
    answer = report(pipeline, DISPUTED)
    [cleared] = answer.suppressed
    assert (answer.findings, answer.upgrades, cleared.decisions[0].author) == ((), (), "curator")
    assert verdicts(pipeline, AGREED) == {A: "affected"}
    decide(prefer="go")
    assert verdicts(pipeline, DISPUTED) == {A: "affected"}
    assert states(pipeline) == ["withdrawn", "standing"]
    assert finding(pipeline, AGREED).band == "critical"
    decide(SEVERITY, prefer="go")
    assert finding(pipeline, AGREED).band == "medium"
    assert (pipeline.state(), pipeline.export("cache"), pipeline.export("linksets")) == before


def test_it_is_bound_to_the_claims_that_it_was_made_on(pipeline):
    pipeline.run(ghsa(), go())
    decide(prefer="ghsa")
    pipeline.run(ghsa(day=2, summary="Reworded", vector=HIGH))
    assert states(pipeline) == ["standing"]
    assert (found("open", conflict=RANGE), found("decided"), found("reopened")) == ([], [A], [])
    pipeline.run(go("3.1.0", day=3))
    assert (states(pipeline), verdicts(pipeline, DISPUTED)) == (["reopened"], {A: "disputed"})
    assert (found("open", conflict=RANGE), found("decided"), found("reopened")) == ([A], [], [A])


def test_it_clears_no_claim_that_it_was_not_made_on(embedded):
    embedded.run(ghsa(), go())
    decide(prefer="ghsa")
    embedded.run(matching.cve_record(A, {"version": "5.0.0", "status": "affected"}))
    assert (states(embedded), verdicts(embedded, "pkg:npm/widget@5.0.0")) == (["standing"], {A: "disputed"})
    revised = go(day=2)
    for listed, state in (("2.1.0", "standing"), ("4.0.0", "reopened")):
        revised["affected"][0]["versions"] = [listed]
        embedded.run(revised)
        assert states(embedded) == [state]


def test_it_covers_only_the_release_that_was_disputed(embedded):
    def record(name, fix_in_11, **fields):
        affected = [matching.entry("Debian:11", "heron", fix_in_11), matching.entry("Debian:12", "heron", "5-1")]
        return osv(name, A, affected=affected[: fields.get("releases", 2)])

    embedded.run(record("ACME-1", "2-1", releases=1), record("DSA-1", "3-1"))
    decide(prefer="acme")
    assert verdicts(embedded, "pkg:deb/debian/heron@2-1?distro=debian-11") == {}
    assert verdicts(embedded, "pkg:deb/debian/heron@2-1?distro=debian-12") == {A: "affected"}


def test_a_new_side_reopens_it(embedded):
    embedded.run(ghsa(), go())
    decide(SEVERITY, prefer="go")
    embedded.run(osv("RUSTSEC-1", A, vector=HIGH))
    assert states(embedded) == ["reopened"]


def test_an_acknowledgment_changes_no_finding_and_moves_the_flaw_down_the_queue(embedded):
    embedded.run(ghsa(vector=HIGH), go(), osv("GHSA-b", cve(2), vector=CRITICAL), osv("GO-2", cve(2), vector=MEDIUM))
    assert found("open") == [A, cve(2)]
    decide(acknowledge=True)
    assert (verdicts(embedded, DISPUTED), found("open")) == ({A: "disputed"}, [cve(2), A])


def test_one_scorer_of_a_source_can_be_followed(embedded):
    record = cve_record(1, vector=CRITICAL)
    record["containers"]["adp"] = [cve_record(1, vector=MEDIUM, cna="second")["containers"]["cna"]]
    embedded.run(record, ghsa(vector=HIGH))
    decide(SEVERITY, prefer="cve", scorer="second")
    assert finding(embedded, AGREED).band == "medium"


def test_it_follows_a_flaw_that_gets_its_cve(embedded):
    embedded.run(ghsa() | {"aliases": []}, go() | {"aliases": ["GHSA-a"]})
    decide(name="GO-1", prefer="ghsa")
    embedded.run(ghsa(day=2))
    assert (states(embedded), Advisories().decisions().linkset.tolist()) == (["standing"], [A])


def test_the_past_the_history_and_a_dump_have_it(pipeline, tmp_path, monkeypatch):
    first = pipeline.run(ghsa(), go())
    decide(prefer="ghsa", expires_at="2099-01-01")
    between = now()
    Advisories().withdraw(A, RANGE, why="Wrong branch.", author="second")
    assert [states(pipeline, moment) for moment in (first.id, between, None)] == [[], ["standing"], ["withdrawn"]]
    assert [verdicts(pipeline, DISPUTED, moment) for moment in (between, None)] == [{}, {A: "disputed"}]
    assert Advisories().history(A).dropna(subset="author").why.tolist() == ["We read the fix.", "Wrong branch."]
    with pytest.raises(NotFoundError):
        Advisories().withdraw(A, RANGE, why="Once more.")
    assert Advisories().sql("SELECT state FROM decisions").state.tolist() == ["withdrawn"]

    logged = pipeline.show(A)["decisions"]
    concelier("dump", tmp_path / "all.zip")
    monkeypatch.delenv("CONCELIER_STORE_URL", raising=False)
    monkeypatch.setenv("CONCELIER_HOME", str(tmp_path / "other"))
    concelier("restore", tmp_path / "all.zip")
    assert Advisories().show(A)["decisions"] == logged


def test_it_stops_at_its_expiry(embedded, monkeypatch):
    embedded.run(ghsa(), go())
    decide(prefer="ghsa", expires_at="2099-01-01")
    assert Advisories().sql("SELECT state FROM decisions").state.tolist() == ["standing"]
    monkeypatch.setattr("concelier_pipeline.snapshot.decisions.now", lambda: "2099-01-01T00:00:00.000000Z")
    assert verdicts(embedded, DISPUTED) == {A: "disputed"}
    assert Advisories().sql("SELECT state FROM decisions").state.tolist() == ["expired"]


@pytest.mark.parametrize(
    ("ruling", "cause"),
    [
        ({}, "either prefer"),
        ({"prefer": "ghsa", "acknowledge": True}, "either prefer"),
        ({"prefer": "nvd"}, "choose from: ghsa, go"),
        ({"prefer": "ghsa", "scorer": "other"}, "no scorer"),
        ({"prefer": "ghsa", "why": " "}, "reason in words"),
        ({"prefer": "ghsa", "expires_at": "2020-01-01"}, "already passed"),
        ({"prefer": "ghsa", "reason": STATUS}, "has no status-disagree"),
        ({"prefer": "ghsa", "name": [A, cve(2)]}, "has no range-disagree"),
    ],
)
def test_a_wrong_decision_stores_nothing(embedded, ruling, cause):
    embedded.run(ghsa(), go(), osv("GHSA-b", cve(2)))
    with pytest.raises(UsageError, match=cause):
        decide(**ruling)
    assert Advisories().decisions().empty


def test_the_command_decides_all_that_a_search_finds(pipeline):
    retracted = [denial(f"PYSEC-{n}", cve(n)) for n in (1, 2)]
    pipeline.run(
        ghsa(),
        *retracted,
        osv("GHSA-b", cve(2)),
        osv("GHSA-c", cve(3)),
        retracted[0] | {"id": "GO-3", "aliases": [cve(3)]},
    )
    ruling = ["decide", "--reason", STATUS, "--prefer", "pysec", "--why", "Never a flaw.", "--author", "curator"]
    assert "nothing is stored" in concelier(*ruling, "--where", "source=pysec", "--dry-run").stdout
    assert found("open") != []
    assert len(concelier_json(*ruling, "--where", "source=pysec")["decisions"]) == 2
    assert found("open") == [cve(3)]
    assert "skipped" in concelier(*ruling, "--where", "source=go", status=3).stderr
    concelier(*ruling, "--where", "source=", status=2)
    page = concelier("match", AGREED, "--fail-on", "low", "--allow-unchecked").stdout
    assert "Never a flaw." in page
    assert "curator" in concelier("show", A).stdout
