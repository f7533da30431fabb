"""Short ways to write what a record says."""

from concelier_pipeline.formats.ranges import with_intervals
from concelier_pipeline.model.observation import Affected, Range
from concelier_pipeline.packages.distros.parallel_lines import KnownLines
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline.packages.ranges.verdicts import PackageStatement


def entry(purl, *ranges, versions=(), **fields):
    package = parse_query(purl).package
    return with_intervals(
        Affected(purl=package.purl, key=package.key, ranges=ranges, versions=tuple(versions), **fields)
    )


def osv(events, type="ECOSYSTEM"):
    """From `introduced=1 fixed=2`."""
    return Range(type, tuple(dict([event.split("=")]) for event in events.split()))


def below(purl, fixed, **fields):
    return entry(purl, osv(f"introduced=0 fixed={fixed}"), **fields)


def cve(version, status="affected", changes=(), versionType="semver", **bound):
    first = {"version": version, "status": status, "versionType": versionType, **bound}
    return Range("CVE5", (first, *({"at": at, "status": changed} for at, changed in changes)))


def csaf(text):
    return Range("CSAF", ({"range": text},))


def ask(entries, version):
    return judge(entries, parse_query(f"{entries[0].purl}@{version}"))


def verdicts(entries, versions):
    """One sign a version: `A` affected, `-` unaffected, `?` unknown, `.` silent."""
    found = [ask(entries, version) for version in versions.split()]
    return "".join(
        "." if each.silent else {"affected": "A", "unaffected": "-"}.get(each.verdict, "?") for each in found
    )


def judge(entries, query):
    claim = PackageStatement(entries)
    lookup = next((one for one in query.lookups if one.key == entries[0].key), query.lookups[0])
    return claim.judge(query, lookup, KnownLines(claim.lines))
