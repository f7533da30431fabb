from collections import defaultdict

import pytest
from msgspec.structs import replace

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.packages.disputes import find_disputes
from concelier_pipeline.packages.identity import identify
from concelier_pipeline.packages.parallel_lines import KnownLines
from concelier_pipeline.packages.query import Lookup, PackageQuery, parse_query
from concelier_pipeline.packages.statements import by_package
from concelier_pipeline.packages.verdicts import PackageStatement
from concelier_pipeline.packages.versions import sort_key
from concelier_pipeline_tests.packages.entries import judge
from concelier_pipeline_tests.support.paths import shared


def observations(relative):
    return [record.observation for file in iter_files([shared(relative)]) for record in read_file(file).records]


@pytest.mark.parametrize(
    ("case", "purl", "expected"),
    [
        (
            "go-pseudo-version-introduced-zero",
            "golang/example.org/reedcrypt",
            {
                "v0.0.0-20200101000000-111111111111": "affected",
                "0.0.0-20210304050607-abcdef012345": "unaffected",
                "v0.30.0": "unaffected",
            },
        ),
        (
            "last-affected-and-exact-versions",
            "pypi/larkcsv",
            {"1.4": "affected", "2.0": "affected", "1.4.1": "unaffected"},
        ),
        ("last-affected-and-exact-versions", "pypi/larkxml", {"3.1": "affected", "3.2": "unaffected"}),
        ("last-affected-and-exact-versions", "pypi/larkyaml", {"5.2": "affected", "5.1": "unaffected"}),
        ("npm-scope-and-go-case", "npm/%40bramblecorp%2Fmergekit", {"1.0.0": "affected"}),
        ("npm-scope-and-go-case", "golang/example.org/bramblecorp/authkit", {"v1.2.0": "affected"}),
        ("open-range-versus-fixed", "pypi/wrentemp", {"2.9": "affected", "3.1": "unknown"}),
        (
            "rpm-epoch-qualifier",
            "rpm/almalinux/otterlinkd",
            {"2.6.0-1.el9?epoch=1": "unaffected", "9.0.0-1.el9?epoch=0": "affected", "2.6.0-1.el9": "unknown"},
        ),
    ],
)
def test_cases(case, purl, expected):
    key = parse_query(f"pkg:{purl}").package.key
    entries = [
        entry for each in observations(f"cases/{case}") for entry in each.everything().affected if entry.key == key
    ]
    assert {version: judge(entries, parse_query(f"pkg:{purl}@{version}")).verdict for version in expected} == expected


def test_an_open_range_against_a_fix_is_disputed():
    by_source = defaultdict(list)
    for each in observations("cases/open-range-versus-fixed"):
        by_source[each.source].append(each.general.affected)
    (dispute,) = find_disputes(by_source)
    assert (dispute.package, dispute.affected, dispute.unaffected) == ("pkg:pypi/wrencors", ("pysec",), ("ghsa",))


def test_pypa_s_ranges_find_the_versions_it_enumerates():
    found, missed = 0, defaultdict(set)
    for each in observations("corpus/full/pypa.zip"):
        for entries in by_package(each.general.affected).values():
            if each.status != "active" or not any(span.type != "GIT" for entry in entries for span in entry.ranges):
                continue
            package = identify(None, None, entries[0].purl)
            ranges_alone = PackageStatement([replace(entry, versions=()) for entry in entries if entry.ranges])
            for version in {version for entry in entries for version in entry.versions}:
                lookup = Lookup(package.key, version)
                if (
                    ranges_alone.judge(PackageQuery(package, version, (lookup,)), lookup, KnownLines(())).verdict
                    == "affected"
                ):
                    found += 1
                elif sort_key("pypi", version) is not None:  # Others predate PEP 440, and only the list finds them.
                    missed[each.advisory_id].add(version)
    assert found > 100_000
    assert missed == {
        # It lists the pre-releases of the versions at which its ranges start.
        "PYSEC-2023-61": {"3.2a1", "3.2b1", "3.2rc1", "4.2a1", "4.2b1", "4.2rc1"},
        # It lists its own fix.
        "PYSEC-2023-177": {"23.9.0", "23.9.0.post1"},
        # Two overlapping intervals share one range, so the first fix ends both.
        "PYSEC-2021-114": {"2.11.6"},
    }
