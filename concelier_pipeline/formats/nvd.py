"""Reads the `cve` objects of NVD's API 2.0 and of NVD's year files."""

from collections import defaultdict

from msgspec.structs import replace

from concelier_pipeline.formats import cve5
from concelier_pipeline.formats.configurations import read_configurations
from concelier_pipeline.formats.ranges import with_intervals
from concelier_pipeline.formats.values import ssvc
from concelier_pipeline.formats.values.fields import Fields, Json, one_line, required_cve
from concelier_pipeline.formats.values.links import read_links
from concelier_pipeline.formats.values.severities import from_cvss_object
from concelier_pipeline.formats.values.weaknesses import weaknesses_in
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.observation import (
    Affected,
    Configuration,
    CpeMatch,
    Exploitation,
    Observation,
    Range,
    Severity,
    Statements,
    System,
    Weakness,
)
from concelier_pipeline.packages.identity.cpes import ANY, NA, Cpe, parse_cpe

_SYSTEMS: dict[str, System] = {
    "cvssMetricV40": "cvssv4",
    "cvssMetricV31": "cvssv3",
    "cvssMetricV30": "cvssv3",
    "cvssMetricV2": "cvssv2",
}
STUB_KEYS = frozenset({"id", "lastModified", "published", "sourceIdentifier", "vulnStatus"})

_NVD = "nvd@nist.gov"
_CISA_AS_ADP = "134c704f-9b21-4f2e-91b3-4a467353bcc0"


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
    configurations = read_configurations(fields, record, "configurations")
    affected = _configured_products(configurations)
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
            tuple(configurations),
        ),
        cve_tags=cve5.cve_tags(fields, fields.children(record, "cveTags"), description),
        warnings=fields.warnings(),
    )


def _severities(fields: Fields, metrics: Json) -> tuple[Severity, ...]:
    severities = []
    for key, system in _SYSTEMS.items():
        for metric in fields.children(metrics, key):
            # For CVSS 2, NVD keeps the severity word beside `cvssData`, and not inside it.
            cvss = {"baseSeverity": metric.get("baseSeverity")} | fields.child(metric, "cvssData")
            scorer, role = fields.line(metric, "source"), fields.line(metric, "type")
            relays = "" if scorer in (_NVD, None) else "adp" if scorer == _CISA_AS_ADP else "cna"
            rated = from_cvss_object(fields, system, cvss, scorer or "", role or "")
            severities += [replace(severity, relays=relays) for severity in rated]
    # NVD's own order means nothing and can change, so the severities are sorted.
    return tuple(sorted(dict.fromkeys(severities), key=lambda severity: (severity.role, severity.scorer)))


def _weaknesses(fields: Fields, record: Json) -> list[Weakness]:
    found = []
    for stated in fields.children(record, "weaknesses"):
        texts = (description.get("value") for description in fields.children(stated, "description"))
        found += weaknesses_in(texts, fields.line(stated, "source") or "", fields.line(stated, "type") or "")
    return found


def _exploitation(fields: Fields, record: Json) -> list[Exploitation]:
    found = []
    for metric in fields.children(fields.child(record, "metrics"), "ssvcV203"):
        found += ssvc.from_object(fields, fields.child(metric, "ssvcData"), fields.line(metric, "source") or "")
    if added := fields.time(record, "cisaExploitAdd"):
        found.append(Exploitation("kev", date=added, due_date=fields.time(record, "cisaActionDue")))
    return found


def _configured_products(configurations: list[Configuration]) -> list[Affected]:
    """Returns one entry for each vendor's product, for people to read. `match` uses the configurations instead."""
    by_product: dict[str, list[tuple[CpeMatch, Cpe]]] = defaultdict(list)
    for match in (
        match for configuration in configurations if not configuration.negate for match in configuration.vulnerable
    ):
        if cpe := parse_cpe(match.criteria):
            by_product[f"{cpe.vendor} {cpe.product}"].append((match, cpe))
    return [_product(name, found) for name, found in by_product.items()]


def _product(name: str, matches: list[tuple[CpeMatch, Cpe]]) -> Affected:
    bounds = dict.fromkeys(tuple(match.bounds.items()) for match, _ in matches)
    entry = Affected(
        package=name,
        cpes=tuple(dict.fromkeys(match.criteria for match, _ in matches)),
        versions=tuple(dict.fromkeys(cpe.version for _, cpe in matches if cpe.version not in (ANY, NA))),
        ranges=tuple(Range("CPE", (dict(pairs),)) for pairs in bounds if pairs),
        default_status="unknown",
    )
    return with_intervals(entry)
