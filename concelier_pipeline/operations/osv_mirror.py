"""Writes a tenant's records as a mirror in the layout of OSV.dev's bucket."""

import shutil
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

import msgspec

from concelier_pipeline.formats.fields import Json
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.coverage import MIRROR_SUMMARY, MirrorCoverage
from concelier_pipeline.model.licences import credit_for
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.model.times import parse_time
from concelier_pipeline.operations.mirror_folder import SCANNER_FOLDERS, replacing_mirror
from concelier_pipeline.packages.databases import id_prefix
from concelier_pipeline.packages.identity import OSV_ECOSYSTEMS, ecosystem_named
from concelier_pipeline.queries.match.gaps import Extents
from concelier_pipeline.queries.match.matching import require_advisories
from concelier_pipeline.queries.osv.records import served_records
from concelier_pipeline.queries.tables.csv_text import csv_chunks
from concelier_pipeline.snapshot.catalog import Catalog

_LINKSETS_AT_ONCE = 200
_MOST_NAME_BYTES = 250


class Mirror(WritesEveryKey, frozen=True):
    records: int
    # By ecosystem, the number of its records.
    ecosystems: dict[str, int]
    # Those of which the tenant holds no whole database, so that a scanner would miss flaws there.
    not_covered: list[str]
    # How many statements about a package OSV cannot express.
    left_out: int

    @property
    def notices(self) -> Iterator[str]:
        if self.not_covered:
            names = ", ".join(self.not_covered)
            yield f"These hold only some records, so a scanner would miss flaws, and OSV-Scanner gets none: {names}."
        if self.left_out:
            yield f"Statements that OSV cannot express, and that left-out.csv lists: {self.left_out:,}."


def write_mirror(catalog: Catalog, folder: Path, for_osv_scanner: bool = False) -> Mirror:
    """Call it inside `store.snapshot()`."""
    require_advisories(catalog)
    with replacing_mirror(folder.resolve(), catalog.store.address.home) as draft:
        listings, credits, left_out = _write_records(catalog, draft)
        for name, listing in listings.items():
            _write_archive(draft / name, sorted(osv_id for _, osv_id in listing))
            _write_listing(draft / name, listing)
        _write_listing(draft, [(date, f"{name}/{one}") for name, listing in listings.items() for date, one in listing])
        names = sorted(listings)
        extents = Extents(catalog)
        not_covered = [name for name in names if not extents.is_covered(*ecosystem_named(name))]
        for name in sorted(set(names) - set(not_covered)) if for_osv_scanner else ():
            for scanner in SCANNER_FOLDERS:
                (draft / scanner / name).mkdir(parents=True)
                shutil.copyfile(draft / name / "all.zip", draft / scanner / name / "all.zip")
        not_covered = [name for name in not_covered if name not in ("GIT", "[EMPTY]")]
        mirror = Mirror(credits.total(), {name: len(listings[name]) for name in names}, not_covered, len(left_out))
        (draft / "ecosystems.txt").write_text("".join(f"{name}\n" for name in names))
        (draft / "left-out.csv").write_bytes("".join(csv_chunks(("id", "package", "cause"), sorted(left_out))).encode())
        (draft / "LICENSES.txt").write_bytes(_licences(credits).encode())
        coverage = MirrorCoverage(tuple(place for place in extents.holdings if extents.is_covered(*place)))
        summary = msgspec.to_builtins(mirror) | msgspec.to_builtins(coverage)
        (draft / MIRROR_SUMMARY).write_bytes(msgspec.json.format(canonical_json(summary)) + b"\n")
    return mirror


def _write_records(
    catalog: Catalog, draft: Path
) -> tuple[dict[str, list[tuple[str, str]]], Counter[tuple[str, str]], list[tuple[str, str, str]]]:
    """Gives each ecosystem's dates and ids, the number of records under each credit, and what is left out."""
    listings: dict[str, list[tuple[str, str]]] = defaultdict(list)
    credits: Counter[tuple[str, str]] = Counter()
    left_out = []
    for rows in (rows for page in catalog.pages() for rows in batched(page, _LINKSETS_AT_ONCE)):
        for observation, record, unsaid in served_records(catalog, rows):
            osv_id, text = record["id"], canonical_json(record)
            if len(osv_id) > _MOST_NAME_BYTES:
                unsaid = [("all", "the id is too long for a file's name")]
            elif record["affected"] or observation.format == "osv" or not unsaid:
                credits[credit_for(id_prefix(observation) if observation.format == "osv" else observation.source)] += 1
                for name in _ecosystems(record, observation):
                    if not listings[name]:
                        (draft / name).mkdir()
                    (draft / name / f"{osv_id}.json").write_bytes(text)
                    listings[name].append((parse_time(record["modified"]), osv_id))
            left_out += [(osv_id, *one) for one in unsaid]
        report_progress("Writing records", credits.total())
    return listings, credits, left_out


def _ecosystems(record: Json, observation: Observation) -> set[str]:
    """A record that a decision has emptied stays in its folder, so that a reader's earlier copy is replaced."""
    named = {entry.get("package", {}).get("ecosystem", "GIT").partition(":")[0] for entry in record["affected"]}
    return named | set(observation.ecosystems).intersection(OSV_ECOSYSTEMS) or {"[EMPTY]"}


def _write_archive(folder: Path, ids: list[str]) -> None:
    with zipfile.ZipFile(folder / "all.zip", "w") as archive:
        for name in (f"{osv_id}.json" for osv_id in ids):
            # Made by hand, a member is dated 1980 whatever the clock says.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, (folder / name).read_bytes(), zipfile.ZIP_DEFLATED)


def _write_listing(folder: Path, listing: list[tuple[str, str]]) -> None:
    """The latest comes first, since readers stop at the first date that they have seen."""
    (folder / "modified_id.csv").write_text("".join(f"{date},{name}\n" for date, name in sorted(listing, reverse=True)))


def _licences(credits: Counter[tuple[str, str]]) -> str:
    introduction = (
        "Each record stays under its publisher's terms. Some were changed to fit OSV's schema, converted from another\n"
        "format, or narrowed by a decision; `database_specific` tells of the last two.\n"
    )
    entries = (
        f"\n{name}\n  Records: {count:,}\n  Licence: {terms}\n" for (name, terms), count in sorted(credits.items())
    )
    return introduction + "".join(entries)
