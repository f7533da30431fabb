import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.linking.commits import commit_in
from concelier_pipeline.model.documents import CACHED_FIELDS
from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.records import HIGH, cve, osv

HASH = "0123456789abcdef0123456789abcdef01234567"


@pytest.mark.parametrize(
    ("url", "repo"),
    [
        (f"https://github.com/a/b/commit/{HASH}#diff-1", "https://github.com/a/b"),
        (f"https://github.com/a/b/pull/12/commits/{HASH}", "https://github.com/a/b"),
        (f"https://gitlab.com/a/b/-/commit/{HASH}.patch", "https://gitlab.com/a/b"),
        (f"https://git.example.org/b.git/commit/src/x.c?h=main&id={HASH}", "https://git.example.org/b.git"),
        (f"https://git.example.org/?p=b.git;a=commitdiff;h={HASH}", "https://git.example.org/?p=b.git"),
        (f"https://go.googlesource.com/net/+/{HASH}", "https://go.googlesource.com/net"),
        (f"https://git.kernel.org/stable/c/{HASH}", "https://git.kernel.org/stable"),
        (f"https://git.kernel.org/linus/{HASH}", "https://git.kernel.org/linus"),
        (f"https://github.com/a/b/Commit/{HASH.upper()}", "https://github.com/a/b"),
        (f"https://github.com/a/b/blob/{HASH}/x.c", None),
        ("https://github.com/a/b/commits/deadbeef-branch", None),
    ],
)
def test_a_commit_is_known_by_its_address(url, repo):
    assert commit_in(url) == ((repo, HASH) if repo else None)


def test_only_what_a_source_calls_a_fix_is_one(embedded):
    def ranged(name):
        span = {"type": "GIT", "repo": "https://example.org/r", "events": [{"introduced": "0"}, {"fixed": "c" * 40}]}
        return osv(name, cve(1), affected=[{"ranges": [span]}])

    links = [
        {"type": kind, "url": f"https://example.org/r/commit/{c * 40}"} for kind, c in (("FIX", "a"), ("WEB", "b"))
    ]
    embedded.run(osv("GO-1", cve(1), references=links), ranged("CURL-1"), ranged(cve(1)))
    fixes = [(one["source"], one["commit"][0]) for one in embedded.show(cve(1))["fixCommits"]]
    assert fixes == [("curl", "c"), ("go", "a")]
    rows = Advisories().links()
    assert [(row.source, row.types, row.fix, row.commit[0]) for row in rows.itertuples()] == [
        ("go", ["fix"], True, "a"),
        ("go", ["web"], False, "b"),
        ("curl", ["range"], True, "c"),
    ]


def test_every_statement_keeps_its_author_and_the_cache_its_fields(pipeline):
    pipeline.run(*(sample() for sample in samples.EVERY_FORMAT))
    shown = Advisories().show(cve(1))
    assert [(one["source"], one["author"], one["role"]) for one in shown["weaknesses"]] == [
        ("csaf-example.org", "csaf-example.org", None),
        ("cve", "quill", "CNA"),
        ("ghsa", "ghsa", None),
        ("kev", "kev", None),
    ]
    assert (shown["cna"], shown["ecosystems"]) == ("quill", ["PyPI", "npm", "rpm/quill"])
    assert [(one["source"], one["text"]) for one in shown["descriptions"]] == [
        ("ghsa", "It hands its input to eval."),
        ("cve", "A flaw"),
        ("nvd", "A flaw"),
        ("csaf-example.org", "The pad runs what it is given."),
    ]
    roles = Advisories().scores().dropna(subset="role")
    assert dict(zip(roles.scorer, roles.role, strict=True)) == {
        "quill": "CNA",
        "nvd@nist.gov": "Primary",
        "cna@example.org": "Secondary",
    }
    assert Advisories().exploitation()[["source", "known_ransomware"]].to_numpy().tolist() == [["kev", True]]
    stamps = {"tenantId", "advisoryId", "source", "builtByJobId", "createdAt"}
    assert all(set(entry) == {*stamps, *CACHED_FIELDS} for entry in pipeline.export("cache"))


def test_a_flaw_that_only_a_csaf_bundle_has_gets_its_own_title(embedded):
    embedded.run(samples.csaf())
    assert embedded.show(cve(1))["title"] == "The pad runs what it is given."
    assert embedded.show("QSA-2099:1")["title"] == "Two flaws"
    embedded.run(osv("ZZZ-1", cve(1), summary="A title of its own"))
    assert embedded.show(cve(1))["title"] == "A title of its own"


def test_flaws_are_told_from_the_rest_and_no_score_is_invented(embedded):
    embedded.run(
        osv("GHSA-word", database_specific={"severity": "HIGH"}),
        osv("GHSA-score", cve(1), vector=HIGH),
        osv("GHSA-two", cve(2), cve(3)),
        osv("ALSA-2099:1", related=[cve(1)], summary="Important: heron security update"),
        osv("DSA-1-1", cve(2), cve(3)),
        osv(f"UBUNTU-{cve(1)}", upstream=[cve(1)]),
        osv("MAL-2099-1"),
    )
    rows = Advisories().linksets().set_index("linkset")
    assert rows.kind[rows.kind != "flaw"].to_dict() == {
        "ALSA-2099:1": "erratum",
        "DSA-1-1": "erratum",
        "GHSA-two": "bundle",
        "MAL-2099-1": "malware",
        f"UBUNTU-{cve(1)}": "downstream",
    }
    assert rows.severity.dropna().to_dict() == {cve(1): 7.5}
    assert rows.band.dropna().to_dict() == {"ALSA-2099:1": "high", cve(1): "high", "GHSA-word": "high"}


def test_show_cuts_nothing_off_with_all(embedded):
    entries = [osv("x", package=f"widget-{n}")["affected"][0] for n in range(5)]
    text = "long " * 100 + "\x1b[31m[bold]the end"
    embedded.run(osv("GHSA-a", affected=entries, details=text, urls=["https://example.org/page"]))
    short, whole = (concelier("show", "GHSA-a", *options).stdout for options in ([], ["--all"]))
    for part in ("widget-4", "\\x1b[31m[bold]the end", "https://example.org/page (web)  by ghsa"):
        assert (part in short, part in whole) == (False, True)


def test_a_history_tells_each_new_fact_once(embedded):
    def record(day, cwe, text, *links):
        references = [{"type": kind, "url": f"https://example.org/{page}"} for kind, page in links]
        return osv(
            "GHSA-a", day=day, summary="S", details=text, database_specific={"cwe_ids": [cwe]}, references=references
        )

    embedded.run(record(1, "CWE-20", "Old", ("WEB", "a")))
    embedded.run(record(2, "CWE-79", "New", ("FIX", "a"), ("WEB", "b")))
    changes = Advisories().history("GHSA-a").query("change == 'revised' and field != 'modifiedAt'")
    assert changes[["field", "before", "after"]].to_numpy().tolist() == [
        ["description", ["Old"], ["New"]],
        ["references", [], ["https://example.org/b"]],
        ["referenceTypes", ["web"], ["fix"]],
        ["cwes", ["CWE-20"], ["CWE-79"]],
    ]
