"""Reads what Linux distributions put in their OSV records, outside the fields that OSV defines."""

import re

from msgspec.structs import replace

from concelier_pipeline.formats.values.fields import Fields, Json
from concelier_pipeline.formats.values.severities import severities_from_word
from concelier_pipeline.model.observation import Affected, Severity
from concelier_pipeline.packages.distros.releases import without_azure_tag

# Advisories with these id prefixes start their title with the rating, as in "Important: kernel security update".
_RATED_IN_TITLE = ("ALSA-", "ALBA-", "ALEA-", "RLSA-", "RXSA-")
_RED_HAT_RATING = re.compile(r"https://access\.redhat\.com/security/updates/classification/?#(\w+)")
# Matches a module stream, such as `nodejs:20` in "Important: nodejs:20 security update".
_STREAM = re.compile(r"(?<![\w:/.+-])[a-z0-9][\w.+-]{0,80}:\w[\w.]{0,40}(?<!\.)")
# Packages of debug symbols and the installer's packages are never installed in an image.
_NEVER_INSTALLED = ("-dbgsym", "-udeb", "-di")


def erratum_rating(advisory_id: str, summary: str, urls: tuple[str, ...]) -> list[Severity]:
    if advisory_id.startswith(_RATED_IN_TITLE):
        return severities_from_word(summary.partition(":")[0])
    links = map(_RED_HAT_RATING.fullmatch, urls) if advisory_id.startswith("RH") else ()
    return [severity for link in links if link for severity in severities_from_word(link[1])]


def with_distribution_facts(fields: Fields, stated: Json, entry: Affected, summary: str) -> Affected:
    """Adds the distribution's rating of the package, its module streams and its binaries."""
    extras = fields.child(stated, "ecosystem_specific")
    ratings = (*severities_from_word(extras.get("urgency")), *severities_from_word(extras.get("ubuntu_priority")))
    modular = any(".module" in event.get("fixed", "") for span in entry.ranges for event in span.events)
    if (entry.key or "").startswith("rpm:azure-linux/"):
        entry = _without_azure_tags(entry)
    return replace(
        entry,
        severities=(*entry.severities, *ratings),
        streams=tuple(dict.fromkeys(_STREAM.findall(summary[:1000]))) if modular else (),
        binaries=_binaries(extras) if (entry.key or "").startswith(("deb:", "rpm:suse/", "rpm:opensuse/")) else (),
    )


def _without_azure_tags(entry: Affected) -> Affected:
    def plain(bound: str | None) -> str | None:
        return bound and without_azure_tag(bound)

    intervals = (replace(part, start=plain(part.start), end=plain(part.end)) for part in entry.intervals)
    return replace(entry, intervals=tuple(intervals), versions=tuple(map(without_azure_tag, entry.versions)))


def _binaries(extras: Json) -> tuple[tuple[str, str], ...]:
    found: Json = {}
    listed = extras.get("binaries")
    for binary in listed if isinstance(listed, list) else ():
        if isinstance(binary, dict):
            # SUSE's records, and Ubuntu's earlier ones, have one object of names and versions.
            found |= (
                {str(binary["binary_name"]): binary.get("binary_version", "")} if "binary_name" in binary else binary
            )
    usable = ((name, version) for name, version in found.items() if isinstance(version, str))
    return tuple(sorted(pair for pair in usable if not pair[0].endswith(_NEVER_INSTALLED)))
