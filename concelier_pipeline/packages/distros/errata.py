"""Recognises a distribution's errata, and works out which flaws they fix. An erratum is about an update, not a flaw."""

import re

from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.packages.databases import DATABASES, id_prefix
from concelier_pipeline.packages.distros.rebuilds import REBUILDERS

_DISTRIBUTION_PREFIXES = {
    prefix for name, database in DATABASES.items() if "/" in name or name in REBUILDERS for prefix in database.prefixes
} - {"cve"}
# The id prefixes of bug-fix and enhancement errata.
_ROUTINE_PREFIXES = {"alba", "alea", "rhba", "rhea", "rlba", "rlea"}
# Debian's routine errata have the same prefixes as its security errata, so they are recognised by their titles.
_ROUTINE_TITLES = (
    "regression update",
    "bugfix update",
    "new timezone database",
    "new upstream version",
    "number correction",
)
# This also finds the CVE in `UBUNTU-CVE-2024-1234`, and at the end of a link.
_CVE = re.compile(r"CVE-[0-9]{4}-[0-9]{4,19}", re.IGNORECASE)


def is_erratum(record: Observation) -> bool:
    prefix = record.advisory_id.partition("-")[0].lower()
    return prefix in _DISTRIBUTION_PREFIXES and not _CVE.search(record.advisory_id)


def flaws_behind(record: Observation) -> tuple[str, ...]:
    """Returns the folded ids of the flaws that a record passes on or fixes without naming them as aliases."""
    names = record.upstream
    if id_prefix(record) in _DISTRIBUTION_PREFIXES:
        if in_id := _CVE.search(record.advisory_id):
            return (fold(in_id[0]),)
        # Before OSV had `upstream`, errata named their CVEs in `related`. A few name them only in their links. The
        # links of a bug-fix erratum are ignored, because they also lead to flaws that an earlier erratum fixed.
        links = () if _is_routine(record) else record.general.references
        names = names or tuple(filter(_CVE.search, record.related or links))
    return tuple(dict.fromkeys(fold(cve[0] if (cve := _CVE.search(name)) else name) for name in names))


def fixes_no_flaw(record: Observation) -> bool:
    return _is_routine(record) and not (record.aliases or flaws_behind(record))


def _is_routine(record: Observation) -> bool:
    prefix = id_prefix(record)
    return prefix in _ROUTINE_PREFIXES or (prefix in ("dsa", "dla") and (record.title or "").endswith(_ROUTINE_TITLES))
