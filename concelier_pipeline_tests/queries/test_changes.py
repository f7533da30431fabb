"""The table `changes`, and how it tells a change of meaning from a reformatting."""

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.cli.render.history import print_history
from concelier_pipeline.queries.history.timeline import history
from concelier_pipeline_tests.support.records import CRITICAL, HIGH, cpe_match, cve, cve_record, nvd_record, osv

DJANGO = {"ecosystem": "PyPI", "name": "Django"}


def span(*bounds, kind="ECOSYSTEM", **more):
    events = [{("introduced", "fixed")[place % 2]: bound} for place, bound in enumerate(bounds)]
    return {"type": kind, "events": events, **more}


def affected(*ranges, package=DJANGO, **more):
    return {"affected": [{"package": package, "ranges": list(ranges), **more}]}


def kinds(pipeline, old, new):
    pipeline.run(old)
    pipeline.run(new)
    return {(row.field, row.kind) for row in Advisories().changes().itertuples()}


def test_each_changed_field_has_a_row(pipeline):
    pipeline.run(osv("PYSEC-1", cve(1), vector=HIGH, **affected(span("0", "2.0"))), osv("GO-1"))
    edited = osv("PYSEC-1", cve(1), vector=HIGH, day=2, credits=[{"name": "A"}], **affected(span("0", "2.1")))
    run = pipeline.run(edited)
    pipeline.run(edited | osv("PYSEC-1", cve(1), vector=CRITICAL, day=2, **affected(span("0", "2.1"))))
    pipeline.ingest(osv("GO-1", cve(2), day=3))
    changes = Advisories(as_of=run.id).changes()
    assert changes[["field", "kind", "before", "after"]].to_numpy().tolist() == [
        ["affected", "meaning", ["introduced 0, fixed 2.0"], ["introduced 0, fixed 2.1"]],
        ["modifiedAt", "date", ["2025-01-01T00:00:00.000000Z"], ["2025-01-02T00:00:00.000000Z"]],
        ["$.credits[].name", "other", [], ["A"]],
    ]
    first = changes.iloc[0]
    assert (first.source, first.advisory_id, first.revision, first.package) == ("pysec", "PYSEC-1", 2, "django")
    assert Advisories(as_of=first["at"]).changes().equals(changes)
    with pytest.warns(UserWarning, match="run"):
        assert Advisories().sql("FROM changes WHERE revision > 2 OR source = 'go'").field.tolist() == ["cvss"]


EARLY = {
    "affected": None,
    "package": DJANGO,
    "affects": {"ranges": [{"type": "ECOSYSTEM", "fixed": "2.0"}], "versions": ["1.0"]},
}


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (EARLY, affected(span("0", "2.0"), versions=["1.0"])),
        (affected(span("0", "2", "3", "4")), affected(span("3", "4"), span("0", "2"))),
        (affected(span("0", "2")), affected(span("0", "2.0.0"))),
        (affected(span("0", "2")), affected(span("0", "2"), versions=["1.5"])),
        (affected(span("0", "2")), affected(span("0", "2"), package=DJANGO | {"name": "django"})),
        (affected(span("0", "2")), affected(span("0", "2"), package=DJANGO | {"purl": "pkg:pypi/django"})),
        ({"details": "Two words."}, {"details": "Two\nwords.\n"}),
        ({"published": "2025-01-01T00:00:00Z"}, {"published": "2025-01-01T01:00:00+01:00"}),
        ({"references": [{"url": "https://a.example/1/"}]}, {"references": [{"url": "https://a.example/1"}]}),
        ({"aliases": ["A-1", "a-1"]}, {"aliases": ["A-1"]}),
        (
            {"references": [{"url": "https://a.example/1/"}, {"url": "https://a.example/1"}]},
            {"references": [{"url": "https://a.example/1"}]},
        ),
        ({"schema_version": "1.3.0"}, {"related": []}),
        ({"aliases": ["A-1", "B-1"]}, {"aliases": ["B-1", "A-1"]}),
        ({"database_specific": {"url": "a"}}, {"database_specific": {"links": {"url": "a"}}}),
        (
            affected(span("0", "2"), database_specific={"cvss": HIGH}),
            affected(span("0", "2"), database_specific={"cvss": HIGH})
            | {"severity": [{"type": "CVSS_V3", "score": HIGH}]},
        ),
    ],
)
def test_reformattings(embedded, old, new):
    assert {kind for _, kind in kinds(embedded, osv("RUSTSEC-1") | old, osv("RUSTSEC-1") | new)} == {"reformatting"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (EARLY, affected(span("0", "2.1"), versions=["1.0"]), {("affected", "meaning")}),
        (affected(span("0", "2")), affected(span("0", "2"), versions=["2.5"]), {("versions", "meaning")}),
        (
            affected(span("0", "2"), span("0", "aa", kind="GIT", repo="https://a.example")),
            affected(span("0", "2"), span("0", "bb", kind="GIT", repo="https://a.example")),
            {("affected", "meaning")},
        ),
        (
            affected(span("0", "2"), ecosystem_specific={"functions": ["f"]}),
            affected(span("0", "3"), ecosystem_specific={"functions": ["g"]}),
            {("affected", "meaning"), ("$.affected[].ecosystem_specific.functions[]", "other")},
        ),
        (
            {"credits": [{"name": "A", "type": "FINDER"}, {"name": "B", "type": "TOOL"}]},
            {"credits": [{"name": "A", "type": "TOOL"}, {"name": "B", "type": "FINDER"}]},
            {("$.credits[].type", "other")},
        ),
    ],
)
def test_what_is_no_reformatting(embedded, old, new, expected):
    assert kinds(embedded, osv("PYSEC-1") | old, osv("PYSEC-1") | new) == expected


def test_a_default_status_and_a_platform_have_meaning(embedded):
    old, new = (cve_record(1, ("quill", "pen", "1.0")) for _ in range(2))
    new["containers"]["cna"]["affected"][0]["defaultStatus"] = "unaffected"
    app = cpe_match("a:quill:pen", EndExcluding="2")
    on_linux, on_windows = (nvd_record(1, app, cpe_match(name, False)) for name in ("o:linux:kernel", "o:ms:windows"))
    assert {kind for _, kind in kinds(embedded, [old, on_linux], [new, on_windows])} == {"meaning"}
    assert set(Advisories().changes().source) == {"cve", "nvd"}


def test_a_history_only_names_what_was_reformatted(embedded, capsys):
    kinds(embedded, osv("PYSEC-1") | EARLY, osv("PYSEC-1", **affected(span("0", "2.0"), versions=["1.0"])))
    with embedded.store() as store:
        print_history(history(store, "PYSEC-1"))
    assert capsys.readouterr().out.splitlines()[-1] == "  pysec PYSEC-1 reformatted: affects, package, affected"


def test_sql_builds_the_table_only_for_a_query_that_reads_it(embedded, home):
    embedded.run(osv("GHSA-a"))
    Advisories().sql("SELECT count(*) AS changes FROM linksets WHERE title != 'changes' ORDER BY changes")
    assert [file.name for file in home.glob("tables/*/*/*")] == ["linksets.parquet"]


def test_every_table_has_one_name_for_a_package(embedded):
    def records(end):
        yield osv("GHSA-a", cve(1), **affected(span("0", end), package=DJANGO | {"name": "Zope.Interface"}))
        yield osv("PYSEC-1", cve(1), **affected(span("0", "2"), package=DJANGO | {"name": "zope_interface"}))

    embedded.run(*records("2"))
    embedded.run(*records("3"))
    advisories = Advisories()
    assert {name for table in ("ranges", "conflicts", "changes") for name in advisories.table(table).package} == {
        "zope-interface"
    }
    assert set(advisories.conflicts().purl) == {"pkg:pypi/zope-interface"}
