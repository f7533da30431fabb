"""Finds typing mistakes in a hand-written native record. No mistake may make a package read as "not affected"."""

from difflib import get_close_matches
from functools import cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from concelier_pipeline.formats.values.fields import MAX_WARNINGS, Json, quoted
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.model.schemas import schema_of
from concelier_pipeline.packages.identity.package import OSV_ECOSYSTEMS, ecosystem_family, query_fault
from concelier_pipeline.packages.versions.schemes import scheme_of, sort_key

if TYPE_CHECKING:
    from jsonschema_rs import ValidationError, Validator


@cache
def _schema() -> dict[str, Any]:
    return schema_of("native-advisory")


@cache
def _affected_validator() -> "Validator":
    from jsonschema_rs import Draft202012Validator

    return Draft202012Validator({"$ref": "#/$defs/affected", "$defs": _schema()["$defs"]})


def _did_you_mean(word: str, known: list[str]) -> str:
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word[:80].lower(), spellings, 1, cutoff=0.72)
    return f"; did you mean `{spellings[close[0]]}`?" if close else ""


def unknown_keys(parent: Json, schema: Json | None = None) -> dict[str, str]:
    """Maps each key that the schema does not know to a warning.

    A warning ends in a question mark if its key looks like a misspelling of a known key that is absent.
    """
    known = (schema or _schema())["properties"]
    absent = [key for key in known if parent.get(key) is None]
    unknown = sorted(key for key in parent if key not in known and not key.startswith("x-") and parent[key] is not None)
    return {key: f"the key {quoted(key)} is not read{_did_you_mean(key, absent)}" for key in unknown[:MAX_WARNINGS]}


def _message(error: "ValidationError") -> str:
    *holder, keyword = error.schema_path
    if keyword == "additionalProperties" and isinstance(error.instance, dict):
        schema: Any = _schema()
        for step in holder:
            schema = schema[step]
        return "; ".join(unknown_keys(error.instance, schema).values())
    path = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in error.instance_path)
    return f"{quoted(error.instance)} at ${path} does not fit the schema"


def entry_mistakes(stated: Json, entry: Affected) -> list[str]:
    """Returns the mistakes in one entry of `affected`, beyond those that reading the entry has warned of."""
    # A null value counts as absent, so it is not a mistake.
    errors = (error for error in _affected_validator().iter_errors(stated) if error.instance is not None)
    mistakes = sorted(filter(None, map(_message, islice(errors, MAX_WARNINGS))))
    scheme = scheme_of(entry.key or "")
    if entry.key and not entry.ranges:
        unordered = [version for version in entry.versions if not any(map(str.isdigit, version))]
        mistakes += [f"{quoted(version)} is no version" for version in unordered]
    for interval in entry.intervals:
        start, end = (sort_key(scheme, bound) if bound else None for bound in (interval.start, interval.end))
        if interval.order != "commit" and start is not None and end is not None and end < start:
            mistakes.append("a range ends below its start")
    return mistakes


def why_no_package(entry: Affected) -> str | None:
    """Returns the reason why no purl could ever match the entry, or None if the entry names a package.

    Such an entry would be lost silently, so the caller refuses its record.
    """
    if entry.purl:
        return query_fault(entry.purl)
    if entry.key and (family := ecosystem_family(entry.ecosystem or "")) not in map(str.lower, OSV_ECOSYSTEMS):
        return f"{quoted(family)} is no OSV ecosystem{_did_you_mean(family, list(OSV_ECOSYSTEMS)) or '; give a `purl`'}"
    return None if entry.key or entry.cpes else "it needs a valid `purl`, or an `ecosystem` and a `name`"
