"""Decides which records are public. Whatever is not known to be public counts as in-house."""

from collections import Counter, defaultdict
from collections.abc import Collection
from typing import NamedTuple

from concelier_pipeline.model.ids import record_key
from concelier_pipeline.model.licences import has_known_publisher
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.packages.databases import id_prefix
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.linksets import each_observation
from concelier_pipeline.store.protocol import Compare, column_pages
from concelier_pipeline.store.tables import REVISIONS


class Selection(NamedTuple):
    # The keys of the records to leave out.
    hidden: frozenset[str]
    # By source, the publishers of the records to keep, as `credit_for` takes them.
    publishers: dict[str, set[str]]

    @property
    def hidden_by_source(self) -> dict[str, int]:
        return dict(sorted(Counter(record.partition(":")[0] for record in self.hidden).items()))


def select_records(catalog: Catalog, included_sources: Collection[str]) -> Selection:
    """Sorts every record that the tenant had published by the catalog's moment. One in-house copy hides its record."""
    store = catalog.store
    hidden: set[str] = set()
    kept = set()
    for page in column_pages(store, REVISIONS, ("cursor", "observation_id"), Compare("cursor", "<=", catalog.revision)):
        for _, copy in each_observation(store, {observation_id for _, observation_id in page}):
            record, publisher = record_key(copy.source, copy.advisory_id), _public_publisher(copy)
            if publisher or copy.source in included_sources:
                kept.add((record, copy.source, publisher or f"{copy.source}, included on request"))
            else:
                hidden.add(record)
    publishers = defaultdict(set)
    for record, source, publisher in kept:
        if record not in hidden:
            publishers[source].add(publisher)
    return Selection(frozenset(hidden), dict(sorted(publishers.items())))


def _public_publisher(copy: Observation) -> str | None:
    """Returns the public database that a record is from, or None if `model/licences.py` lists no such database.

    The record must be in that database's own format, and under the source that its reader gives it. So a record in the
    native format is never public, and neither is one that was read with `--source acme`.
    """
    if copy.format == "osv":
        prefix = id_prefix(copy)
        return prefix if has_known_publisher(prefix) and copy.source == ("osv" if prefix == "cve" else prefix) else None
    if copy.format == "csaf":
        return copy.source if copy.source.startswith("csaf-") and has_known_publisher(copy.source) else None
    return copy.source if (copy.format, copy.source) in (("cve5", "cve"), ("nvd", "nvd"), ("kev", "kev")) else None
