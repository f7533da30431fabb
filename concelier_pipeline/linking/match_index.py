"""Derives a linkset's match index: the parts of the linkset that `match` needs."""

from collections import defaultdict
from typing import Literal

import msgspec
from msgspec import UNSET, Raw
from msgspec.structs import replace

from concelier_pipeline.linking.build import Built
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.curation import Correction
from concelier_pipeline.model.ids import fold, is_cve
from concelier_pipeline.model.linkset import Linkset, Place
from concelier_pipeline.model.match_index import FlawOutline, MatchIndex, StatingRecord
from concelier_pipeline.model.observation import Affected, Severity, Statements
from concelier_pipeline.packages.databases import is_of_database
from concelier_pipeline.packages.distros.errata import fixes_no_flaw, flaws_behind, is_erratum
from concelier_pipeline.packages.identity.cpes import cpe_keys
from concelier_pipeline.packages.identity.package import ecosystem_of, variant_keys

_encode = msgspec.msgpack.Encoder().encode


def match_index_of(built: Built) -> MatchIndex:
    linkset = built.linkset
    members = {
        (member.observation.source, member.observation.advisory_id): member
        for member in built.members
        if (member.counted.affected or member.counted.configurations) and not fixes_no_flaw(member.observation)
    }
    records = [
        _stating_record(linkset, place, members[place.source, place.advisory_id])
        for place in linkset.precedence
        if (place.source, place.advisory_id) in members
    ]
    return MatchIndex(_outline(linkset), tuple([record for record in records if record.packages or record.products]))


def _outline(linkset: Linkset) -> FlawOutline:
    ratings = []
    for member in linkset.members:
        if band := member.highest_band if member.highest_band is not UNSET else next(reversed(member.bands), None):
            ratings.append((member.source, member.advisory_id, band))
    return FlawOutline(
        advisory_id=linkset.advisory_id,
        title=linkset.title,
        ratings=tuple(ratings),
        known_exploited=linkset.known_exploited,
        conflicts=tuple([conflict.reason for conflict in linkset.conflicts]),
        covers=linkset.covers,
        upstream=_upstream(linkset) if linkset.relationships else (),
        cve_status=_cve_status(linkset),
    )


def _upstream(linkset: Linkset) -> tuple[str, ...]:
    """Returns the ids that the active members name as upstream.

    The linkset's relationships need filtering, because they also come from other records and from withdrawn members.
    """
    active = {member.advisory_id for member in linkset.members if member.status == "active"}
    return tuple(edge.target for edge in linkset.relationships if edge.type == "upstream" and edge.source in active)


def _cve_status(linkset: Linkset) -> Literal["rejected", "disputed"] | None:
    marked = [member for member in linkset.members if member.tags or member.status == "rejected"]
    records = [member for member in marked if fold(member.advisory_id) == linkset.advisory_id]
    if not (records and is_cve(linkset.advisory_id)):
        return None
    if any(member.status == "rejected" for member in records):
        return "rejected"
    return "disputed" if any("disputed" in (member.tags or ()) for member in records) else None


def _stating_record(linkset: Linkset, place: Place, member: ScopedMember) -> StatingRecord:
    record, counted = member.observation, member.counted
    entries: dict[str, list[Affected]] = defaultdict(list)
    variants: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in counted.affected:
        if entry.key:
            entries[entry.key].append(_without_source_text(entry))
            for variant in variant_keys(entry):
                variants[variant][entry.key] = None
    databases = [ecosystem for ecosystem in {*map(ecosystem_of, entries)} if is_of_database(record, ecosystem)]
    is_own_flaw = is_cve(linkset.advisory_id) or linkset.covers
    product_keys = cpe_keys(counted)
    return StatingRecord(
        source=place.source,
        advisory_id=place.advisory_id,
        packages={key: Raw(_encode(of_package)) for key, of_package in entries.items()},
        databases=tuple(sorted(databases)),
        decided_by=place.decided_by,
        title="" if record.title == linkset.title else record.title or None,
        variants={variant: tuple(keys) for variant, keys in variants.items()},
        is_erratum=is_erratum(record),
        own_ratings=_own_ratings(counted) if any("/" in ecosystem for ecosystem in databases) else (),
        flaws_behind=() if is_own_flaw else flaws_behind(record),
        product_keys=tuple(sorted(product_keys)),
        products=_encode(_about_products(counted)) if product_keys else b"",
        converted=record.converted and bool(entries),
        correction=record.curated if isinstance(record.curated, Correction) else None,
    )


def _without_source_text(entry: Affected) -> Affected:
    # Ranges without intervals are an earlier release's reading. They stay, because they make every version unknown.
    ranges = () if entry.intervals else entry.ranges
    return replace(entry, ranges=ranges, ecosystem=None, package=None, last_known_affected=None, vendor=None, repo=None)


def _own_ratings(counted: Statements) -> tuple[Severity, ...]:
    """Returns the rating words that are about the whole flaw, and not about one package."""
    of_packages = {severity for entry in counted.affected for severity in entry.severities}
    return tuple(rating for rating in counted.severities if rating.system == "label" and rating not in of_packages)


def _about_products(counted: Statements) -> Statements:
    entries = tuple(_without_source_text(entry) for entry in counted.affected if entry.cpes)
    return Statements(affected=entries, configurations=counted.configurations)
