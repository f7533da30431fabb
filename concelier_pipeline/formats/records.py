"""Detects the format of one decoded record, and reads the record into an observation."""

import re
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from concelier_pipeline.formats import csaf, cve5, kev, lnm, nvd, osv
from concelier_pipeline.formats.files.json_values import MAX_NESTING, TOO_DEEP
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.canonical import canonical_json, canonical_record
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.reading import Record
from concelier_pipeline.packages.databases import ecosystems_of

MAX_REPEATED_BYTES = 64 << 20
MAX_PRODUCT_BYTES = 64 << 20
MAX_BYTES_OF_ALL_FLAWS = 8 << 30
# A record with fewer bytes than this cannot be too large to link, so its products are not measured.
_SURELY_LINKABLE = 256 << 10
# Matches what PowerShell's ConvertTo-Json writes for the objects and lists below its depth, which is 2 by default.
_FLATTENED = re.compile(rb'[:,\[]"(@\{\w+=|System\.Object\[\]"|System\.Collections\.)')


class _Format(Struct, frozen=True):
    name: str
    recognises: Callable[[Json], bool]
    read: Callable[[Json, str | None], Observation]
    # Raises ValueError for a record that `read` accepts, but would misread.
    admit: Callable[[Json, Observation], None] | None = None
    # A record that has only these keys is a stub: it says nothing about the flaw.
    stub_keys: frozenset[str] = frozenset()


# The first format that recognises a record reads it, so the formats with the most distinctive keys come first.
_FORMATS = (
    _Format("CVE 5", cve5.recognises, cve5.read, cve5.admit),
    _Format("CSAF", csaf.recognises, csaf.read, csaf.admit),
    _Format("KEV", kev.recognises, kev.read),
    _Format("NVD", nvd.recognises, nvd.read, stub_keys=nvd.STUB_KEYS),
    _Format("native", lnm.recognises, lnm.read, lnm.admit, lnm.STUB_KEYS),
    _Format("OSV", osv.recognises, osv.read, osv.admit, osv.STUB_KEYS),
)


def read_record(value: object, source: str | None, stored: bool = False) -> Record | None:
    """Reads one record, or returns None if the value is not an advisory. Raises ValueError for an unreadable advisory.

    A `stored` record skips the checks for new records: an earlier release accepted it, so it must remain readable.
    """
    if not isinstance(value, dict):
        return None
    record_format = _format_of(value)
    # An item of an NVD page is a wrapper around the record.
    if record_format is None and isinstance(value.get("cve"), dict):
        value = value["cve"]
        record_format = _format_of(value)
    if record_format is None:
        if "CVE_Items" in value or "CVE_data_meta" in value:
            raise ValueError("CVE 4 and NVD 1.1 are retired formats; use CVE 5 or NVD 2.0")
        return None
    upstream = canonical_record(value)
    # Most records have too few brackets to be nested too deeply, and so need no check.
    if upstream.count(b"{") + upstream.count(b"[") > MAX_NESTING:
        _check_nesting(value)
    try:
        observation = _within_repeat_limit(record_format.read(value, source), len(upstream))
        if not stored:
            _admit(record_format, value, upstream, observation)
    except ValueError as error:
        raise ValueError(f"{record_format.name} record: {error}") from error
    if ecosystems := ecosystems_of(observation.everything().affected):
        observation = replace(observation, ecosystems=ecosystems)
    if observation.status == "active" and all(key in record_format.stub_keys or value[key] is None for key in value):
        observation = replace(observation, stub=True)
    return Record(upstream, observation, _own_source(record_format, value, source) if source else "")


def _admit(record_format: _Format, record: Json, upstream: bytes, observation: Observation) -> None:
    if observation.warnings and _FLATTENED.search(upstream):
        raise ValueError("PowerShell has flattened its inner objects to text; save it with ConvertTo-Json -Depth 100")
    _check_linkable(observation, len(upstream))
    if record_format.admit:
        record_format.admit(record, observation)


def _check_linkable(observation: Observation, size: int) -> None:
    """Raises ValueError if the record's packages and products are too large to link.

    Refusing the record here costs one rejection. In a linkset, the record would use up the memory of every later run.
    """
    flaws = observation.by_cve.values()
    if size < _SURELY_LINKABLE:
        return
    sizes = {id(entry): len(canonical_json(entry)) for entry in observation.everything().affected}
    if sum(sizes.values()) > MAX_PRODUCT_BYTES:
        raise ValueError(f"it is too large to link: its packages and products pass {MAX_PRODUCT_BYTES >> 20} MiB")
    if sum(sizes[id(entry)] for flaw in flaws for entry in flaw.affected) > MAX_BYTES_OF_ALL_FLAWS:
        raise ValueError(
            f"it is too large to link: its products, once for each of its {len(flaws):,} flaws, "
            f"pass {MAX_BYTES_OF_ALL_FLAWS >> 20:,} MiB"
        )


def _own_source(record_format: _Format, record: Json, override: str) -> str:
    try:
        return record_format.read(record, None).source
    except ValueError:
        # The record names no usable source, which is one reason why a user gives `--source`.
        return override


def _within_repeat_limit(observation: Observation, size: int) -> Observation:
    """Returns the observation, or raises ValueError if repeating it for each of its CVEs would take too much space.

    Whatever a record says about no CVE in particular may be repeated in the linkset of each CVE that the record names.
    """
    if len(observation.aliases) * size > MAX_REPEATED_BYTES:
        others = [alias for alias in observation.aliases if not is_cve(alias)]
        cves = len(observation.aliases) - len(others)
        if cves > 1 and cves * len(canonical_json([others, observation.general.affected])) > MAX_REPEATED_BYTES:
            raise ValueError(f"its packages and aliases, once for each of its {cves:,} CVEs, pass the limit of 64 MiB")
    return observation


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
