"""One decoded record: which format it is in, and its observation."""

from collections.abc import Callable

from msgspec import Struct

from concelier_pipeline.formats import csaf, cve5, kev, lnm, nvd, osv
from concelier_pipeline.formats.fields import Json
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.reading import Record

MAX_REPEATED_BYTES = 64 << 20
MAX_NESTING = 128
TOO_DEEP = f"nested more than {MAX_NESTING} levels deep"


class _Format(Struct, frozen=True):
    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[Json, str | None], Observation]


# The first that recognises a record reads it, so those with the most telling keys come first.
_FORMATS = (
    _Format("CVE 5", cve5.recognises, cve5.read),
    _Format("CSAF", csaf.recognises, csaf.read),
    _Format("KEV", kev.recognises, kev.read),
    _Format("NVD", nvd.recognises, nvd.read),
    _Format("native", lnm.recognises, lnm.read),
    _Format("OSV", osv.recognises, osv.read),
)


def read_record(value: object, source: str | None) -> Record | None:
    """None for what is no advisory. Raises ValueError for an advisory that cannot be read."""
    if not isinstance(value, dict):
        return None
    found = _format_of(value)
    # An item of an NVD page is a wrapper around the record.
    if found is None and isinstance(value.get("cve"), dict):
        value = value["cve"]
        found = _format_of(value)
    if found is None:
        if "CVE_Items" in value or "CVE_data_meta" in value:
            raise ValueError("CVE 4 and NVD 1.1 are retired formats; use CVE 5 or NVD 2.0")
        return None
    upstream = canonical_json(value)
    # Most records have too few brackets to need the walk.
    if upstream.count(b"{") + upstream.count(b"[") > MAX_NESTING:
        _check_nesting(value)
    try:
        return Record(upstream, _within_repeat_limit(found.read(value, source), len(upstream)))
    except ValueError as error:
        raise ValueError(f"{found.name} record: {error}") from error


def _within_repeat_limit(said: Observation, size: int) -> Observation:
    """What a record says of no CVE in particular can stand in the linkset of each CVE that it names."""
    if len(said.aliases) * size > MAX_REPEATED_BYTES:
        others = [alias for alias in said.aliases if not is_cve(alias)]
        cves = len(said.aliases) - len(others)
        if cves > 1 and cves * len(canonical_json([others, said.general.affected])) > MAX_REPEATED_BYTES:
            raise ValueError(f"its packages and aliases, once for each of its {cves:,} CVEs, pass the limit of 64 MiB")
    return said


def _format_of(record: Json) -> _Format | None:
    for candidate in _FORMATS:
        if candidate.recognises(record):
            return candidate
    return None


def _check_nesting(record: Json) -> None:
    level: list[Json | list[object]] = [record]
    for _ in range(MAX_NESTING):
        level = [
            child
            for parent in level
            for child in (parent.values() if isinstance(parent, dict) else parent)
            if type(child) is dict or type(child) is list
        ]
        if not level:
            return
    raise ValueError(TOO_DEEP)
