"""Each source's own record as OSV, under an id that no other has, and with the tenant's decisions applied."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from concelier_pipeline.formats.fields import Json
from concelier_pipeline.formats.osv_shape import ID_STARTS
from concelier_pipeline.formats.osv_writer import as_osv
from concelier_pipeline.model import tags
from concelier_pipeline.model.ids import fold, is_cve, record_key
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.queries.match.candidates import outline_of
from concelier_pipeline.queries.osv.decided import decided
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of
from concelier_pipeline.snapshot.view import View
from concelier_pipeline.store.packing import decompress, unpack_observation
from concelier_pipeline.store.protocol import OneOf, get
from concelier_pipeline.store.tables import OBSERVATIONS, UPSTREAM, LinksetRow


class Served(NamedTuple):
    observation: Observation
    record: Json
    # Each package that OSV cannot describe, with the cause.
    left_out: list[tuple[str, str]]


def served_records(
    catalog: Catalog, rows: Sequence[LinksetRow], only: Collection[str] | None = None
) -> Iterator[Served]:
    """Of these linksets' members, or of `only` these records. A bundle comes with its own linkset alone."""
    homes = {
        member.observation_id: row
        for row in rows
        for member in outline_of(row).members
        if (not member.bundle or fold(member.advisory_id) == row.key)
        and (only is None or record_key(member.source, member.advisory_id) in only)
    }
    stored = catalog.store.select(OBSERVATIONS, ("id", "ingested_at", "derived"), OneOf("id", homes))
    read = [(observation_id, at, unpack_observation(derived)) for observation_id, at, derived in sorted(stored)]
    observations = [(observation_id, at, one) for observation_id, at, one in read if _is_served(one)]
    upstream = get(catalog.store, UPSTREAM, [key for key, _, one in observations if one.format == "osv"])
    holders, decisions = _holders(catalog, [one for *_, one in observations]), decisions_of(catalog, rows)
    for observation_id, arrived_at, one in observations:
        stated = msgspec.json.decode(decompress(upstream[observation_id].data)) if one.format == "osv" else None
        record, left_out = as_osv(one, stated, _osv_id(one, holders[one.advisory_id]), arrived_at)
        if of_flaw := decisions.get((home := homes[observation_id]).key):
            record = decided(catalog.store, record, one, of_flaw, home)
        yield Served(one, record, left_out)


def _is_served(observation: Observation) -> bool:
    return observation.format == "osv" or any(entry.key for entry in observation.everything().affected)


def _holders(catalog: Catalog, observations: list[Observation]) -> dict[str, str]:
    """Several sources may publish under one id. By id, the source whose record keeps it."""
    sources: dict[str, list[str]] = defaultdict(list)
    for node in View(catalog.store, catalog.revision).tagged(
        {tags.name(fold(one.advisory_id)) for one in observations}
    ):
        sources[node.advisory_id].append(node.record.partition(":")[0])

    def holder(name: str) -> str:
        usual = ("osv", "cve") if is_cve(name) else (name.partition("-")[0].lower(),)
        return min(sources[name], key=lambda source: ((*usual, source).index(source), source == "kev", source))

    return {one.advisory_id: holder(one.advisory_id) for one in observations}


def _osv_id(observation: Observation, holder: str) -> str:
    """It is also a file's name, and a step of a URL."""
    name = quote(observation.advisory_id, safe=":")
    if observation.source != holder:
        return f"x_{observation.source}-{name}"
    return name if name.startswith(ID_STARTS) else f"x_{name}"


def homes_of(catalog: Catalog, names: Collection[str]) -> list[LinksetRow]:
    """The linksets that the records with these ids come with."""
    folded = set(map(fold, names))
    rows = catalog.rows(folded)
    rows |= catalog.rows({key for name in folded - rows.keys() for key, _ in catalog.leads_to(name)})
    return list(rows.values())
