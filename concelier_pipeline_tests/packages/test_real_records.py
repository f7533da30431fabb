from collections import defaultdict

from msgspec.structs import replace

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.packages.distros.parallel_lines import KnownLines
from concelier_pipeline.packages.identity.package import identify
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery
from concelier_pipeline.packages.ranges.statements import by_package
from concelier_pipeline.packages.ranges.verdicts import PackageStatement
from concelier_pipeline.packages.versions.schemes import sort_key
from concelier_pipeline_tests.support.paths import shared


def observations(relative):
    return [record.observation for file in iter_files([shared(relative)]) for record in read_file(file).records]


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
