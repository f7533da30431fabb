from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from concelier_pipeline.linking.ranges.narrowness import range_widths
from concelier_pipeline.linking.ranges.package_disputes import find_disputes
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.observation import Range
from concelier_pipeline.packages.identity.package import identify, identify_collection
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery, parse_query
from concelier_pipeline.packages.ranges.statements import read_entries
from concelier_pipeline.packages.ranges.timeline import AFTER, AT
from concelier_pipeline.packages.versions.schemes import sort_key
from concelier_pipeline_tests.packages.entries import ask, csaf, cve, entry, judge
from concelier_pipeline_tests.packages.versions.test_versions import ORDERS

KINDS = [*ORDERS, "conan"]
PIECES = [*"0112..-+~^:_!apv*<> ", "10", "rc", "-r"]
odd_text = st.lists(st.sampled_from(PIECES), max_size=6).map("".join).map("1".__add__) | st.text(max_size=8)
odd_ranges = st.one_of(
    st.builds(
        Range,
        st.sampled_from(["ECOSYSTEM", "SEMVER", "GIT", "GO_CUSTOM"]),
        st.lists(
            st.dictionaries(st.sampled_from(["introduced", "fixed", "last_affected", "limit"]), odd_text, max_size=2),
            max_size=3,
        ).map(tuple),
    ),
    st.builds(
        cve, odd_text, lessThan=odd_text, changes=st.lists(st.tuples(odd_text, st.just("unaffected")), max_size=2)
    ),
    st.builds(cve, odd_text),
    st.builds(csaf, odd_text),
)
odd_claims = st.tuples(st.lists(odd_ranges, max_size=2), st.lists(odd_text, max_size=3), st.none() | odd_text)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=40)
@given(claims=st.lists(odd_claims, min_size=2, max_size=3), version=odd_text)
def test_any_text_gets_an_answer_that_no_order_changes(kind, claims, version):
    purl = f"pkg:{kind}/b" if kind in ("pypi", "gem", "nuget") else f"pkg:{kind}/a/b"
    members = [[entry(purl, *ranges, versions=listed, last_known_affected=last)] for ranges, listed, last in claims]
    query = parse_query(purl)
    found = judge(members[0], PackageQuery(query.package, version, (Lookup(query.package.key, version),)))
    assert (found.verdict == "unknown") == bool(found.reason)
    assert range_widths(members) == range_widths(members[::-1])[::-1]
    sources = {str(index): [member] for index, member in enumerate(members)}
    assert find_disputes(sources) == find_disputes(dict(reversed(sources.items())))


@given(st.sampled_from(KINDS), st.text("aB.-_/:@%?=&#é\ud800 2F", max_size=20))
def test_a_canonical_purl_leads_back_to_its_package(kind, text):
    packages = [identify("Debian:" + text, text, None), identify_collection("pypi.example", text)]
    with suppress(UsageError):
        packages.append(parse_query(f"pkg:{kind}/{text}").package)
    for package in filter(None, packages):
        assert identify(None, None, package.purl).purl == package.purl


events = st.lists(st.tuples(st.sampled_from(["introduced", "fixed", "last_affected"]), st.integers(1, 6)), max_size=5)


@given(st.lists(events, min_size=1, max_size=3), st.integers(1, 7))
def test_verdicts_follow_osv_s_own_walk(ranges, version):
    ranges = [[("introduced", 3), *each] for each in ranges]

    def walk(each):
        affected, kept = False, []
        for kind, at in each:
            is_empty = kind == "fixed" and kept[-1:] == [("introduced", at)]
            kept = kept[:-1] if is_empty else [*kept, (kind, at)]
        for kind, at in sorted(kept, key=lambda event: (event[1], event[0])):
            if at < version or (at == version and kind != "last_affected"):
                affected = kind == "introduced"
        return affected

    stated = [Range("ECOSYSTEM", tuple({kind: str(at)} for kind, at in each)) for each in ranges]
    assert (ask([entry("pkg:pypi/a", *stated)], version).verdict == "affected") == any(map(walk, ranges))


small = st.integers(1, 7).map(str)
plain_ranges = events.map(lambda each: Range("ECOSYSTEM", tuple({kind: str(at)} for kind, at in each)))


@given(st.lists(plain_ranges | st.builds(cve, small, lessThan=small), max_size=3), st.lists(small, max_size=3), small)
def test_a_query_and_a_timeline_read_an_entry_alike(ranges, listed, version):
    [said] = read_entries("pypi", [entry("pkg:pypi/a", *ranges, versions=[f"{each}.0" for each in listed])])
    key = sort_key("pypi", version)
    assert [said.at(key, side) for side in (AT, AFTER)] == [said.timeline().at(key, side) for side in (AT, AFTER)]
