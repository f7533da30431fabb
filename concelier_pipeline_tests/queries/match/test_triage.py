"""What a report shows first, how it reads typed input, and how it shows purls."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from concelier_pipeline import Advisories
from concelier_pipeline.packages.identity.purls import Purl, purl_text, readable_purl, split_purl
from concelier_pipeline.queries.match.triage import finding_filter, triage
from concelier_pipeline.queries.match.typed import read_typed
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.images import IMAGE, IMAGE_RECORDS
from concelier_pipeline_tests.support.matching import report
from concelier_pipeline_tests.support.records import cve
from concelier_pipeline_tests.support.sboms import saved

DJANGO, FLASK = "pkg:pypi/django@4.2.1", "pkg:pypi/flask@2.0"


@pytest.fixture
def image(embedded):
    embedded.run_whole(*IMAGE_RECORDS)
    return report(embedded, sbom=IMAGE)


def test_binaries_are_grouped_and_upgrades_ranked_by_what_they_remove(image):
    arranged = triage(image)
    assert (arranged.totals.in_words, arranged.flaws) == ("1 critical, 2 high, 5 medium; 1 known exploited", 5)
    assert [(group.name, group.binaries, len(group.rows)) for group in arranged.groups] == [
        ("heron 1.0-1", ["heron"], 1),
        ("wren 1.0-1", ["wren"], 1),
        ("quill 1:1.0+dfsg-1", ["libquill1", "quill-bin"], 3),
    ]
    assert [row.finding.advisory_id for row in arranged.groups[2].rows] == [cve(3), cve(1), cve(2)]
    assert [(upgrade.package, upgrade.to, upgrade.findings, upgrade.flaws.in_words) for upgrade in image.fix_first] == [
        ("heron 1.0-1", "1.1-1", 1, "1 medium; 1 known exploited"),
        ("quill 1:1.0+dfsg-1", "1:1.2-1", 6, "1 high, 2 medium"),
    ]


def test_filters(image):
    def shown(band=None, fixable=False, exploited=False, text=""):
        groups = triage(image, finding_filter(band, fixable, exploited, text)).groups
        return sorted(int(row.finding.advisory_id[-1]) for group in groups for row in group.rows)

    assert (shown("high"), shown("high", fixable=True), shown(exploited=True)) == ([3, 4], [3], [5])
    assert (shown(text="QUILL-bin 0002"), shown(text="1.0+dfsg"), shown("unrated")) == ([2], [1, 2, 3], [])


def test_a_filter_changes_no_gate_and_each_shown_purl_can_be_accepted(image, tmp_path):
    saved(tmp_path / "bom.json", IMAGE)
    done = concelier("match", "--sbom=bom.json", "--fail-on=critical", "--show-text=quill", status=4, cwd=tmp_path)
    assert done.stdout.startswith("SBOM bom.json, of registry.example/shop 3.0, made on 2025-02-03\n")
    assert "It hides 1 critical, 1 medium; 1 known exploited." in done.stdout
    assert (cve(4) in done.stdout, cve(4) in done.stderr, "%" in done.stdout) == (False, True, False)
    purls = [word for word in done.stdout.split() if word.startswith("pkg:")]
    assert len(purls) == 2
    for purl in purls:
        Advisories().accept(cve(3), purl, why="Unused.", expires_at="2099-01-01", vex=tmp_path / "vex.json")
    assert len(Advisories().match_report(sbom=tmp_path / "bom.json", vex=tmp_path / "vex.json")["suppressed"]) == 2


@given(st.text("01a+:~^!,%@?#&=/2B", min_size=1), st.sampled_from(["deb", "npm"]))
def test_a_readable_purl_means_the_same(version, kind):
    purl = purl_text(Purl(kind, "debian/quill", version, {"upstream": f"pen@{version}"}))
    assert split_purl(readable_purl(purl)) == split_purl(purl)


@pytest.mark.parametrize(
    "text",
    [
        f"{DJANGO},\n{FLASK};",
        f"{DJANGO},{FLASK}",
        f"{DJANGO} {FLASK}.",
        f'[\n  "{DJANGO}",\n  "{FLASK}"\n]',
        f"['{DJANGO}', '{FLASK}']",
        f"# ours\r\n- `{DJANGO}`  # the shop\r\n2. (\u201c{FLASK}\u201d)\u200b",
        f"\ufeff{DJANGO} \\\n\t{FLASK}\uff0c",
    ],
)
def test_punctuation_around_typed_purls_is_dropped(text):
    assert read_typed(text) == ([DJANGO, FLASK], [])


@pytest.mark.parametrize("item", ["pkg:npm/a@1.2.3(react@18.2.0)", "cpe:2.3:a:quill:pad:-:*", r"cpe:2.3:a:q:pad:1\)"])
def test_punctuation_that_belongs_to_a_name_stays(item):
    assert read_typed(f"({item}),").purls == [item]


def test_a_bad_line_is_named_and_the_others_are_kept():
    purls, [unreadable] = read_typed(f"django==4.2.1\n{FLASK}\npkg:deb/debian/curl 7.88\ncpe:2.3:a")
    assert purls == [FLASK]
    assert [(line.component, line.fails_gate) for line in unreadable.unusable] == [
        ("django==4.2.1", True),
        ("pkg:deb/debian/curl 7.88", True),
        ("cpe:2.3:a", True),
    ]


def test_an_argument_with_a_comma_gives_the_same_report(image):
    purl = "pkg:deb/debian/heron@1.1-1?distro=debian-12"
    assert Advisories().match_report(f"{purl},") == Advisories().match_report(purl)
