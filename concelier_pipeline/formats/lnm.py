"""Reads native records. The fixtures use this format, and it is the simplest way to add advisories of your own."""

import re

from msgspec.structs import replace

from concelier_pipeline.formats import osv
from concelier_pipeline.formats.lnm_slips import entry_mistakes, unknown_keys, why_no_package
from concelier_pipeline.formats.values.fields import Fields, Json, checked_source, quoted, required_id, required_text
from concelier_pipeline.formats.values.links import read_links
from concelier_pipeline.formats.values.severities import severities_from_cvss, severities_from_word
from concelier_pipeline.formats.values.weaknesses import weaknesses_in
from concelier_pipeline.model.observation import Affected, Observation, Severity, Statements, Status, System, Weakness

STUB_KEYS = frozenset({"advisoryId", "source", "provenance", "modified", "published", "aliases"})

_STATUSES: dict[str, Status] = {"active": "active", "withdrawn": "withdrawn", "rejected": "rejected"}
_SYSTEMS: dict[str, System] = {"2": "cvssv2", "3": "cvssv3", "4": "cvssv4"}
_CVSS_NAME = re.compile(r"cvss[ _:-]?v?([234])", re.IGNORECASE)


def recognises(record: Json) -> bool:
    if "advisoryId" in record:
        return True
    return "provenance" in record and ("severities" in record or ("affected" in record and "modified" not in record))


def admit(record: Json, observation: Observation) -> None:
    for key, message in unknown_keys(record).items():
        # Without `affected`, a list of objects under another name is most likely the packages.
        value = record[key]
        holds_objects = isinstance(value[0] if isinstance(value, list) and value else value, dict)
        if message.endswith("?") or (holds_objects and not record.get("affected")):
            raise ValueError(f"{message} (a key of your own must start with `x-`)")
    if any(warning.startswith("affected: dropped") for warning in observation.warnings):
        raise ValueError("`affected` must be a list of objects")
    for number, entry in enumerate(observation.general.affected, 1):
        if fault := why_no_package(entry):
            raise ValueError(f"entry {number} of `affected` names no package: {fault}")


def read(record: Json, source: str | None) -> Observation:
    fields = Fields()
    advisory_id = required_id(record, "advisoryId")
    for message in unknown_keys(record).values():
        fields.warn(message)
    provenance = fields.child(record, "provenance")
    severities = [found for stated in fields.children(record, "severities") for found in _severity(fields, stated)]
    return Observation(
        source or checked_source(required_text(record if record.get("source") else provenance, "source")),
        advisory_id,
        "lnm",
        status=_status(fields, record),
        title=fields.line(record, "title"),
        description=fields.text(record, "description"),
        published_at=fields.time(record, "published"),
        modified_at=fields.time(record, "modified"),
        withdrawn_at=None if isinstance(record.get("withdrawn"), bool) else fields.time(record, "withdrawn"),
        aliases=fields.ids(record, "aliases"),
        upstream=fields.ids(record, "upstream"),
        related=fields.ids(record, "related"),
        general=Statements(
            tuple(dict.fromkeys(severities)),
            tuple(_affected(fields, entry) for entry in fields.children(record, "affected")),
            fields.urls(fields.items(record, "references")),
            tuple(dict.fromkeys(read_links(fields, fields.items(record, "references"), "type"))),
            _weaknesses(fields, record),
        ),
        confidence=fields.number("confidence", record.get("confidence"), 1),
        fetch_time=fields.time(provenance, "fetch_time"),
        collector=fields.line(provenance, "collector"),
        warnings=fields.warnings(),
    )


def _status(fields: Fields, record: Json) -> Status:
    stated = fields.text(record, "status") or "active"
    status = _STATUSES.get(stated.lower())
    if status is None:
        fields.drop("status", stated, "active, withdrawn or rejected")
    # Unlike in OSV, the mere presence of `withdrawn` is not enough, because people write `withdrawn: no`.
    withdrawn = record.get("withdrawn")
    is_date = isinstance(withdrawn, str) and withdrawn.strip()[:1].isdigit()
    if status in (None, "active") and (withdrawn in (True, "true", "yes") or is_date) and osv.is_withdrawn(record):
        return "withdrawn"
    return status or "active"


def _weaknesses(fields: Fields, record: Json) -> tuple[Weakness, ...]:
    stated = fields.items(record, "cwes")
    for cwe in stated:
        if not weaknesses_in([cwe]):
            fields.drop("cwes", cwe, "a CWE id such as CWE-79")
    return tuple(weaknesses_in(stated))


def _affected(fields: Fields, entry: Json) -> Affected:
    # `package` is either an object, as in OSV, or just the package's name.
    plain_name = isinstance(entry.get("package"), str)
    names = entry | {"name": entry["package"]} if plain_name else fields.child(entry, "package") or entry
    if isinstance(entry.get("package"), dict):
        # People put `ecosystem` or `purl` beside the object too.
        names = entry | names
    faults = fields.faults
    affected = replace(osv.read_affected(fields, entry, names), cpes=tuple(fields.texts(entry, "cpes")))
    mistakes = entry_mistakes(entry, affected)
    # If reading the entry has already given a warning, the same mistake is not reported a second time.
    for mistake in mistakes if fields.faults == faults else ():
        fields.warn(f"affected: {mistake}")
    return replace(affected, default_status="unknown", partly_read=True) if mistakes else affected


def _severity(fields: Fields, stated: Json) -> list[Severity]:
    system, vector, label = (fields.text(stated, key) for key in ("system", "vector", "label"))
    if version := _CVSS_NAME.match(system or "") or _CVSS_NAME.match(vector or ""):
        return severities_from_cvss(fields, _SYSTEMS[version[1]], vector, stated.get("score"), label)
    words = severities_from_word(label)
    if not words:
        fields.warn(f"severities: dropped one of system {quoted(system)}, which is neither CVSS nor a severity word")
    return words
