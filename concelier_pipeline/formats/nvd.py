"""The `cve` objects of NVD's API 2.0 and of its year files."""

import re
from collections import defaultdict

from concelier_pipeline.formats import cve5, ssvc
from concelier_pipeline.formats.fields import Fields, Json, one_line, required_cve
from concelier_pipeline.formats.links import read_links
from concelier_pipeline.formats.severities import from_cvss_object
from concelier_pipeline.formats.weaknesses import weaknesses_in
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.observation import (
    Affected,
    Exploitation,
    Observation,
    Range,
    Severity,
    Statements,
    System,
    Weakness,
)

_SYSTEMS: dict[str, System] = {
    "cvssMetricV40": "cvssv4",
    "cvssMetricV31": "cvssv3",
    "cvssMetricV30": "cvssv3",
    "cvssMetricV2": "cvssv2",
}
STUB_KEYS = frozenset({"id", "lastModified", "published", "sourceIdentifier", "vulnStatus"})
_BOUNDS = ("versionStartIncluding", "versionStartExcluding", "versionEndIncluding", "versionEndExcluding")
# Vendor, product and version. A backslash escapes the next character.
_CPE = re.compile(r"cpe:2\.3:[^:]" + r":((?:\\.|[^\\:])*+)" * 3)
_ESCAPE = re.compile(r"\\(.)")


def recognises(record: Json) -> bool:
    if "vulnStatus" in record or "sourceIdentifier" in record:
        return True
    name = record.get("id")
    return ("lastModified" in record or "descriptions" in record) and isinstance(name, str) and is_cve(name)


def read(record: Json, source: str | None) -> Observation:
    fields = Fields()
    advisory_id = required_cve(record, "id")
    if record.get("lastModified") is None:
        raise ValueError("`lastModified` is missing")
    affected = _configured_products(fields, record)
    for statement in fields.children(record, "affected"):
        affected += cve5.read_products(fields, fields.children(statement, "affectedData"))
    description = cve5.english(fields, record, "descriptions")
    return Observation(
        source or "nvd",
        advisory_id,
        "nvd",
        status="rejected" if (fields.text(record, "vulnStatus") or "").lower() == "rejected" else "active",
        title=one_line(description),
        description=description,
        cna=fields.line(record, "sourceIdentifier"),
        published_at=fields.time(record, "published"),
        modified_at=fields.time(record, "lastModified"),
        general=Statements(
            _severities(fields, fields.child(record, "metrics")),
            tuple(affected),
            fields.urls(fields.items(record, "references")),
            tuple(dict.fromkeys(read_links(fields, fields.items(record, "references"), "tags"))),
            tuple(dict.fromkeys(_weaknesses(fields, record))),
            tuple(dict.fromkeys(_exploitation(fields, record))),
        ),
        cve_tags=cve5.cve_tags(fields, fields.children(record, "cveTags"), description),
        warnings=fields.warnings(),
    )


def _severities(fields: Fields, metrics: Json) -> tuple[Severity, ...]:
    severities = []
    for key, system in _SYSTEMS.items():
        for metric in fields.children(metrics, key):
            # Version 2 keeps its word beside the score.
            cvss = {"baseSeverity": metric.get("baseSeverity")} | fields.child(metric, "cvssData")
            scorer, role = fields.line(metric, "source"), fields.line(metric, "type")
            severities += from_cvss_object(fields, system, cvss, scorer or "", role or "")
    # NVD's own order means nothing, and changes.
    return tuple(sorted(dict.fromkeys(severities), key=lambda severity: (severity.role, severity.scorer)))


def _weaknesses(fields: Fields, record: Json) -> list[Weakness]:
    found = []
    for stated in fields.children(record, "weaknesses"):
        texts = (one.get("value") for one in fields.children(stated, "description"))
        found += weaknesses_in(texts, fields.line(stated, "source") or "", fields.line(stated, "type") or "")
    return found


def _exploitation(fields: Fields, record: Json) -> list[Exploitation]:
    found = []
    for metric in fields.children(fields.child(record, "metrics"), "ssvcV203"):
        found += ssvc.from_object(fields, fields.child(metric, "ssvcData"), fields.line(metric, "source") or "")
    if added := fields.time(record, "cisaExploitAdd"):
        found.append(Exploitation("kev", date=added, due_date=fields.time(record, "cisaActionDue")))
    return found


def _configured_products(fields: Fields, record: Json) -> list[Affected]:
    """One entry for each vendor's product. A match that is not `vulnerable` only names a platform."""
    matches = [
        match
        for configuration in fields.children(record, "configurations")
        for node in fields.children(configuration, "nodes")
        if not configuration.get("negate") and not node.get("negate")
        for match in fields.children(node, "cpeMatch")
        if match.get("vulnerable") is True
    ]
    by_product: dict[tuple[str, str], list[tuple[str, str, Json]]] = defaultdict(list)
    for match in matches:
        criteria = fields.text(match, "criteria")
        if criteria and (cpe := _CPE.match(criteria)):
            by_product[cpe[1], cpe[2]].append((criteria, cpe[3], match))
        else:
            fields.drop("criteria", criteria, "a CPE 2.3 name")
    return [_product(fields, f"{vendor} {product}", found) for (vendor, product), found in by_product.items()]


def _product(fields: Fields, name: str, matches: list[tuple[str, str, Json]]) -> Affected:
    bounds = dict.fromkeys(
        tuple((key, text) for key in _BOUNDS if key in match and (text := fields.text(match, key)))
        for _, _, match in matches
    )
    return Affected(
        package=_unescaped(name),
        cpes=tuple(dict.fromkeys(criteria for criteria, _, _ in matches)),
        versions=tuple(dict.fromkeys(_unescaped(version) for _, version, _ in matches if version not in ("*", "-"))),
        ranges=tuple(Range("CPE", (dict(pairs),)) for pairs in bounds if pairs),
        default_status="unknown",
    )


def _unescaped(text: str) -> str:
    return _ESCAPE.sub(r"\1", text) if "\\" in text else text
