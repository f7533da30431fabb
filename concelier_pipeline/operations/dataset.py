"""Writes a tenant's public records as a data set to share and cite: Parquet files and a `datapackage.json`."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryFile

import msgspec

from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.operations.export_folder import replacing_folder
from concelier_pipeline.queries.dataset.descriptor import DATASET_NAME, descriptor_of, resource_of
from concelier_pipeline.queries.dataset.public_catalog import PublicCatalog
from concelier_pipeline.queries.dataset.public_conflicts import public_conflict_steps
from concelier_pipeline.queries.dataset.selection import Selection, select_records
from concelier_pipeline.queries.history.resolutions import resolutions
from concelier_pipeline.queries.match.matching import require_advisories
from concelier_pipeline.queries.tables.columns import Tidy, without_column
from concelier_pipeline.queries.tables.frames import write_parquet
from concelier_pipeline.queries.tables.tidy import TABLES
from concelier_pipeline.snapshot.catalog import Catalog

_DESCRIPTOR = "datapackage.json"
# A table is public only if it is listed here. Any other, such as `findings`, has to be asked for.
_PUBLIC_TABLES = (
    *(
        "observations",
        "linksets",
        "members",
        "scores",
        "ranges",
        "conflicts",
        "disputed_spans",
        "weaknesses",
        "links",
        "exploitation",
    ),
    *("changes", "resolutions", "epss", "upstream_records"),
)


class Dataset(WritesEveryKey, frozen=True):
    moment: str
    digest: str
    # By table, the number of its rows.
    tables: dict[str, int]
    sources: list[str]
    # By source, the number of records that are not known to be public. The data set itself does not mention them.
    left_out: dict[str, int]

    @property
    def notices(self) -> Iterator[str]:
        if self.left_out:
            counts = ", ".join(f"{source} ({count:,})" for source, count in self.left_out.items())
            yield f"Records that are not known to be public are left out, unless you include their source: {counts}."


def write_dataset(catalog: Catalog, folder: Path, include: Collection[str] = ()) -> Dataset:
    """Writes the data set into `folder`, and returns its summary. Call this inside `store.snapshot()`.

    `include` names in-house sources, and tables that are private by default.
    """
    require_advisories(catalog)
    with replacing_folder(folder.resolve(), catalog.store.address.home, _exported_paths) as draft:
        selection = _checked_selection(catalog, include)
        resources = []
        with TemporaryFile(dir=draft) as spool:
            public = PublicCatalog(catalog, selection.hidden, spool)
            for name, table in _tables(public, selection, include).items():
                report_progress(f"Writing the table {name}", 0)
                file = draft / f"{name}.parquet"
                with file.open("wb") as out:
                    write_parquet(out, table.columns, table.lines(public if name in _PUBLIC_TABLES else catalog))
                resources.append(resource_of(name, table.columns, file))
        descriptor = canonical_json(descriptor_of(public, selection, resources))
        (draft / _DESCRIPTOR).write_bytes(msgspec.json.format(descriptor) + b"\n")
    rows = {resource["name"]: resource["rows"] for resource in resources}
    return Dataset(public.publication.at, public.digest, rows, list(selection.publishers), selection.hidden_by_source)


def _checked_selection(catalog: Catalog, include: Collection[str]) -> Selection:
    selection = select_records(catalog, [name for name in include if name not in TABLES])
    left_out, private = list(selection.hidden_by_source), [name for name in TABLES if name not in _PUBLIC_TABLES]
    if unknown := [name for name in include if name not in TABLES and name not in selection.publishers]:
        raise UsageError(
            f"there is no source or table {unknown[0]!r} to include; choose from: {', '.join(left_out + private)}"
        )
    if not selection.publishers:
        raise UsageError(f"no record is known to be public. Name the sources to include, of: {', '.join(left_out)}")
    if left_out and (asked := [name for name in private if name in include]):
        raise UsageError(
            f"the table {asked[0]} may tell of in-house records, so include their sources too: {', '.join(left_out)}"
        )
    return selection


def _tables(public: PublicCatalog, selection: Selection, include: Collection[str]) -> dict[str, Tidy]:
    tables = {name: table for name, table in TABLES.items() if name in _PUBLIC_TABLES or name in include}
    rebuilt = public_conflict_steps(public, selection.hidden)
    return tables | {
        # A feed's name is the user's own choice, and may name a host or a team.
        "observations": without_column(TABLES["observations"], "feed"),
        "resolutions": Tidy(TABLES["resolutions"].columns, partial(resolutions, in_place_of_events=rebuilt)),
    }


def _exported_paths(folder: Path) -> list[str]:
    """Returns the files that an earlier export wrote, as its own descriptor lists them."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        descriptor = json.loads((folder / _DESCRIPTOR).read_bytes())
        if descriptor["name"] == DATASET_NAME:
            return [_DESCRIPTOR, *(f"{name}.parquet" for name in TABLES if _lists(descriptor["resources"], name))]
    return []


def _lists(resources: list[dict[str, str]], name: str) -> bool:
    return any(resource["name"] == name for resource in resources)
