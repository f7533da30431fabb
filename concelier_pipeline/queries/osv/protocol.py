"""Implements OSV.dev's three API calls. A query gets the records on which `match` bases its findings."""

from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import quote, unquote

from msgspec import Struct

from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import NotFoundError, UsageError
from concelier_pipeline.model.ids import is_advisory_id, record_key
from concelier_pipeline.model.text import listed, shortened
from concelier_pipeline.packages.distros.releases import ecosystem_release
from concelier_pipeline.packages.identity.package import (
    OSV_ECOSYSTEMS,
    ecosystem_named,
    ecosystem_of,
    rebuilt_ecosystem,
)
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline.packages.identity.purls import join_purl, with_version
from concelier_pipeline.packages.versions.schemes import sort_key
from concelier_pipeline.queries.match.decided import StandingDecisions
from concelier_pipeline.queries.match.gaps import ADD_RELEASE, NO_VERSION, Extents
from concelier_pipeline.queries.match.matching import match, require_advisories
from concelier_pipeline.queries.match.report import Finding
from concelier_pipeline.queries.osv.corrected import is_corrected_record
from concelier_pipeline.queries.osv.former import former_records
from concelier_pipeline.queries.osv.records import linksets_of_records, served_records, with_unknown_packages
from concelier_pipeline.settings import Settings
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.state import load_state

MOST_QUERIES = 1000
# pip-audit never asks for a second page, so a page is as large as OSV.dev's may be.
PAGE_RECORDS, _PAGE_BYTES = 3000, 30 << 20
_MOST_FINDING_BYTES = 256 << 20


class NotCoveredError(UsageError):
    """Refuses a query that the tenant cannot check, since an empty answer would look like a clean package."""


# In protobuf's JSON, any field may be null, which means that it is left out.
class QueriedPackage(Struct):
    name: str | None = None
    ecosystem: str | None = None
    purl: str | None = None


class Query(Struct):
    package: QueriedPackage | None = None
    version: str | None = None
    commit: str | None = None
    page_token: str | None = None
    # OSV.dev takes both spellings.
    pageToken: str | None = None

    @property
    def purl(self) -> str:
        package = self.package or QueriedPackage()
        if self.commit or package.ecosystem == "GIT":
            raise NotCoveredError("this server knows no git history, and so cannot answer for a commit or a tag")
        if package.purl and (package.name or package.ecosystem):
            raise UsageError("give a purl, or a name and an ecosystem, but not both")
        purl = package.purl or _purl_of(package.ecosystem or "", package.name or "")
        if parse_query(purl).version and self.version:
            raise UsageError("the version is given both in the purl and beside it")
        return with_version(purl, self.version) if self.version else purl


def _purl_of(ecosystem: str, name: str) -> str:
    if not name or ecosystem.partition(":")[0] not in OSV_ECOSYSTEMS:
        raise UsageError(f"give a package's name and one of OSV's ecosystems, not {shortened(ecosystem)!r}")
    ecosystem = rebuilt_ecosystem(ecosystem) or ecosystem
    place, suffix = ecosystem_named(ecosystem)[0], ecosystem.partition(":")[2]
    kind, _, distribution = place.replace(" ", "-").partition("/")
    if not distribution:
        return join_purl(kind, name.removeprefix("https://"))
    release, *variant = ecosystem_release(distribution, suffix).split(":")
    # Red Hat's extended support is for one minor release, as in `rhel_eus:8.6`.
    if distribution == "redhat" and variant[1:] and variant[1].startswith(f"{release}."):
        release = variant[1]
    # OSV names a distribution's package by the name that its flaws are filed under, so that name is also `upstream`.
    return f"{join_purl(kind, f'{distribution}/{name}')}?upstream={quote(name, safe='')}&distro={quote(release)}"


def _in_each_release(purl: str, extents: Extents) -> dict[str, bool]:
    """Returns the purls to match, each with whether it must be checked.

    OSV.dev answers a query that names no release of a distribution from all releases. So does this server, if the
    tenant covers the distribution. A release that is only partly covered then adds its records, and fails no query.
    """
    package = parse_query(purl).package
    ecosystem = ecosystem_of(package.key)
    if package.release or "/" not in ecosystem or not extents.is_covered(ecosystem, ""):
        return {purl: True}
    start = f"{purl.partition('#')[0]}{'&' if '?' in purl else '?'}distro={ecosystem.partition('/')[2]}-"
    releases = [release for held, release in extents.holdings if held == ecosystem and release]
    purls = {start + quote(release): extents.is_covered(ecosystem, release) for release in releases}
    return purls if any(purls.values()) else {purl: True}


def _records_behind(finding: Finding) -> list[tuple[str, str]]:
    """Returns the records that a finding is based on. As for `--fail-on`, a record with an unknown verdict counts."""
    counted = (claim for claim in (*finding.claims, *finding.bundles) if not claim.overruled)
    claims = [claim for claim in counted if claim.verdict != "unaffected"]
    records = [(claim.source, claim.advisory_id) for claim in [claim for claim in claims if not claim.silent] or claims]
    if not finding.decisions:
        return records
    overruled = StandingDecisions(finding.decisions).overruled(finding, parse_query(finding.purl))
    return [record for record in records if record not in overruled] or records


def _records_by_query(catalog: Catalog, settings: Settings, queries: Sequence[Query]) -> list[list[Json]]:
    """Returns each query's records, in the order of their ids, starting after the query's page token."""
    if len(queries) > MOST_QUERIES:
        raise UsageError(f"a batch has at most {MOST_QUERIES:,} queries")
    purls = [query.purl for query in queries]
    try:
        require_advisories(catalog)
    except NotFoundError as error:
        raise NotCoveredError(*error.args) from None
    extents = Extents(catalog)
    meant = {purl: _in_each_release(purl, extents) for purl in purls}
    matched = list(dict.fromkeys(purl for of_query in meant.values() for purl in of_query))
    needed = {purl for of_query in meant.values() for purl, must_be_checked in of_query.items() if must_be_checked}
    report = match(catalog, settings, matched, most_bytes=_MOST_FINDING_BYTES)
    if gaps := [gap for gap in report.unchecked if gap.reason != NO_VERSION and gap.component in needed]:
        reason = gaps[0].reason.replace(ADD_RELEASE, f"name it after the ecosystem, as in Debian:12, or {ADD_RELEASE}")
        raise NotCoveredError(f"{shortened(gaps[0].component, 200)} cannot be checked: {reason}")
    wanted = defaultdict(set)
    overruled: dict[str, set[tuple[str, str]]] = defaultdict(set)
    for finding in report.findings:
        wanted[finding.purl].update(_records_behind(finding))
        overruled[finding.purl].update((claim.source, claim.advisory_id) for claim in finding.claims if claim.overruled)
    everything = set().union(*wanted.values(), *overruled.values())
    rows, only = (
        linksets_of_records(catalog, {name for _, name in everything}),
        {record_key(*record) for record in everything},
    )
    served = {
        (served_record.observation.source, served_record.observation.advisory_id): with_unknown_packages(served_record)
        for served_record in served_records(catalog, rows, only)
    }
    # An overruled record is in the answer only if it is served with the corrected versions.
    for asked, of_purl in overruled.items():
        wanted[asked].update(record for record in of_purl if is_corrected_record(served[record]))
    found = []
    for query, purl in zip(queries, purls, strict=True):
        after = query.page_token or query.pageToken or ""
        records = (served[record] for record in set().union(*(wanted[asked] for asked in meant[purl])))
        found.append(sorted((record for record in records if record["id"] > after), key=lambda record: record["id"]))
    return found


def _page(records: list[Json]) -> Json:
    """Returns one page of records. As at OSV.dev, empty fields are left out. The token is the page's last id."""
    page: list[Json] = []
    size = 0
    for record in records[:PAGE_RECORDS]:
        if (size := size + len(canonical_json(record))) > _PAGE_BYTES and page:
            break
        page.append(record)
    more = {"next_page_token": page[-1]["id"]} if len(page) < len(records) else {}
    return {"vulns": page, **more} if page else {}


def query(catalog: Catalog, settings: Settings, asked: Query) -> Json:
    [records] = _records_by_query(catalog, settings, [asked])
    return _page(list(map(_safe_for_pip_audit, records)) if asked.purl.startswith("pkg:pypi/") else records)


def _safe_for_pip_audit(record: Json) -> Json:
    """Removes what makes pip-audit fail: an entry with no package, and a range whose fix is not a valid version."""

    def is_readable(span: Json) -> bool:
        fixes = (event["fixed"] for event in span["events"] if "fixed" in event)
        return span["type"] != "ECOSYSTEM" or all(sort_key("pypi", fix) is not None for fix in fixes)

    def readable(entry: Json) -> Json:
        is_pypi = entry["package"]["ecosystem"] == "PyPI" and "ranges" in entry
        return entry | {"ranges": list(filter(is_readable, entry["ranges"]))} if is_pypi else entry

    return record | {"affected": [readable(entry) for entry in record["affected"] if "package" in entry]}


def query_batch(catalog: Catalog, settings: Settings, queries: Sequence[Query]) -> Json:
    found = _records_by_query(catalog, settings, queries) if queries else []
    results = [_page([{"id": record["id"], "modified": record["modified"]} for record in records]) for records in found]
    return {"results": results} if results else {}


def vulnerability(catalog: Catalog, osv_id: str) -> Json:
    """Returns the record with this OSV id. As at OSV.dev, letter case counts and an alias is not followed."""
    name, sources = unquote(osv_id), load_state(catalog.store).sources
    names = {name, name.removeprefix("x_"), *(name.removeprefix(f"x_{source}-") for source in sources)}
    advisory_ids = list(filter(is_advisory_id, names))
    records = list(map(with_unknown_packages, served_records(catalog, linksets_of_records(catalog, advisory_ids))))
    removals = [former.removal for former in former_records(catalog, advisory_ids) if former.removal]
    if found := next((record for record in (*records, *removals) if unquote(record["id"]) == name), None):
        return found
    others = f"; the same flaw is in: {listed(sorted(record['id'] for record in records), 20)}" * bool(records)
    raise NotFoundError(f"no record has the id {shortened(osv_id, 300)!r}{others}")
