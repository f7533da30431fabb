"""Reads the records of the tenant's own source. No file is ever read in this format, so none can forge a record."""

import msgspec

from concelier_pipeline.formats.ranges import with_intervals
from concelier_pipeline.model.curation import OWN_SOURCE, Curated, MembershipEdit
from concelier_pipeline.model.observation import Affected, Observation, Range, Statements
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.databases import ecosystems_of
from concelier_pipeline.packages.identity.package import identify


def read(upstream: bytes) -> Observation:
    """Raises ValueError if the bytes are no curator's record."""
    record = msgspec.json.decode(upstream, type=Curated)
    statements = _statements(record)
    return Observation(
        OWN_SOURCE,
        record.record_id,
        "curated",
        status="withdrawn" if record.is_withdrawn else "active",
        aliases=(record.record, record.flaw) if isinstance(record, MembershipEdit) else (record.flaw,),
        modified_at=record.at,
        withdrawn_at=record.at if record.is_withdrawn else None,
        description=record.why,
        ecosystems=ecosystems_of(statements.affected),
        general=statements,
        collector=record.author,
        curated=record,
    )


def _statements(record: Curated) -> Statements:
    if isinstance(record, MembershipEdit):
        return Statements()
    return Statements(affected=(corrected_entry(record.package, record.release, record.range),))


def corrected_entry(purl: str, release: str, affected_range: str | None) -> Affected:
    """Returns what a correction says of its package. Every version outside the range is unaffected."""
    if not (package := identify(None, None, purl)):
        raise ValueError(f"{shortened(purl, 200)!r} names no package")
    named = Affected(purl=package.purl, key=package.key, release=release)
    if affected_range is None:
        return msgspec.structs.replace(named, status="unaffected")
    return with_intervals(msgspec.structs.replace(named, ranges=(Range("VERS", ({"range": affected_range},)),)))
