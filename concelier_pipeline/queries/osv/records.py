"""Converts each source's own record to OSV, under a unique id, and with decisions and corrections applied."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import msgspec

from concelier_pipeline.formats.osv_output.entries import NotExpressibleError, package_of
from concelier_pipeline.formats.osv_output.writer import as_osv, is_served
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.ids import fold, record_key
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.queries.osv.aliases import EditedAliases
from concelier_pipeline.queries.osv.corrected import ServedCorrections
from concelier_pipeline.queries.osv.decided import decided
from concelier_pipeline.queries.osv.ids import id_uses
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of
from concelier_pipeline.snapshot.linksets import load_observations
from concelier_pipeline.snapshot.stored_records import upstream_records
from concelier_pipeline.store.packing import unpack_linkset
from concelier_pipeline.store.tables import LinksetRow


class Served(NamedTuple):
    observation: Observation
    record: Json
    # Each package that OSV cannot describe, with the cause.
    left_out: list[tuple[str, str]]


def served_records(
    catalog: Catalog,
    rows: Sequence[LinksetRow],
    only: Collection[str] | None = None,
    corrections: ServedCorrections | None = None,
) -> Iterator[Served]:
    """Yields the OSV records of these linksets' members. If `only` is given, only the records with those keys.

    A bundle is a member of several linksets, but is yielded only for its own linkset.
    """
    homes = {
        member.observation_id: (row, bool(member.linked))
        for row in rows
        for member in unpack_linkset(row.body).members
        if (not member.bundle or fold(member.advisory_id) == row.key)
        and (only is None or record_key(member.source, member.advisory_id) in only)
    }
    read = sorted(load_observations(catalog.store, homes).items())
    observations = {observation_id: observation for observation_id, observation in read if is_served(observation)}
    upstream = upstream_records(catalog.store, [key for key in observations if observations[key].format == "osv"])
    uses = id_uses(catalog, {observation.advisory_id for observation in observations.values()})
    current, decisions = {use.observation_id: use for use in uses if not use.until}, decisions_of(catalog, rows)
    corrections = corrections or ServedCorrections(catalog)
    aliases = EditedAliases(catalog, observations.values())
    for key, observation in observations.items():
        home, is_linked = homes[key]
        stated = msgspec.json.decode(upstream[key]) if observation.format == "osv" else None
        record, left_out = as_osv(observation, stated, current[key].osv_id, current[key].since)
        record = aliases.applied_to(record, observation, is_linked)
        if (of_flaw := decisions.get(home.key)) and not corrections.is_standing(observation, home):
            record = decided(record, observation, of_flaw, home)
        record, replaced = corrections.applied(record, observation, home)
        yield Served(observation, record, [(package, cause) for package, cause in left_out if package not in replaced])


def with_unknown_packages(served: Served) -> Json:
    """Returns the record with a bare entry for each package whose ranges OSV cannot express.

    Without that entry the package would look clean. A tenant that reads such an entry gives an `unknown` finding.
    """
    causes, named = dict(served.left_out), {}
    for entry in served.observation.everything().affected if causes else ():
        if (name := entry.purl or entry.key) in causes:
            with suppress(NotExpressibleError):
                package = package_of(entry)
                named[name, package["ecosystem"]] = {"package": package, "database_specific": {"unknown": causes[name]}}
    return served.record | {"affected": [*served.record["affected"], *named.values()]}


def linksets_of_records(catalog: Catalog, names: Collection[str]) -> list[LinksetRow]:
    """Returns the linksets under which `served_records` yields the records with these ids."""
    folded = set(map(fold, names))
    rows = catalog.rows(folded)
    rows |= catalog.rows({key for name in folded - rows.keys() for key, _ in catalog.leads_to(name)})
    return list(rows.values())
