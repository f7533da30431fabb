"""Writes a tenant's records as a mirror in the layout of OSV.dev's bucket."""

import shutil
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

from concelier_pipeline.formats.osv_output.writer import NO_ECOSYSTEM_FOLDER, folders_of
from concelier_pipeline.formats.values.fields import Json
from concelier_pipeline.model.batches import batched
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.coverage import MIRROR_SUMMARY, MirrorCoverage
from concelier_pipeline.model.licences import credit_for
from concelier_pipeline.model.progress import report_progress
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.operations.export_folder import replacing_folder
from concelier_pipeline.operations.mirror_folder import SCANNER_FOLDERS, mirror_paths
from concelier_pipeline.packages.databases import id_prefix
from concelier_pipeline.packages.identity.package import ecosystem_named
from concelier_pipeline.queries.match.gaps import Extents
from concelier_pipeline.queries.match.matching import require_advisories
from concelier_pipeline.queries.osv.corrected import ServedCorrections
from concelier_pipeline.queries.osv.former import FormerRecord, all_former_records
from concelier_pipeline.queries.osv.records import served_records, with_unknown_packages
from concelier_pipeline.queries.tables.csv_text import csv_chunks
from concelier_pipeline.snapshot.catalog import Catalog

_LINKSETS_AT_ONCE = 200
_MOST_NAME_BYTES = 250

# By ecosystem, the date and the id of each record.
_Listings = dict[str, list[tuple[str, str]]]


class Mirror(WritesEveryKey, frozen=True):
    records: int
    # By ecosystem, the number of its records.
    ecosystems: dict[str, int]
    # The ecosystems for which the tenant holds no whole database, so that a scanner would miss flaws there.
    not_covered: list[str]
    # How many statements about a package OSV cannot express.
    left_out: int
    # How many records that earlier exports may have held are gone, and are written as withdrawn.
    removed: int

    @property
    def notices(self) -> Iterator[str]:
        if self.not_covered:
            names = ", ".join(self.not_covered)
            yield f"These hold only some records, so a scanner would miss flaws, and OSV-Scanner gets none: {names}."
        if self.left_out:
            yield f"Statements that OSV cannot express, and that left-out.csv lists: {self.left_out:,}."


def write_mirror(catalog: Catalog, folder: Path, for_osv_scanner: bool = False) -> Mirror:
    """Writes the mirror into `folder`, and returns its summary. Call this inside `store.snapshot()`."""
    require_advisories(catalog)
    with replacing_folder(folder.resolve(), catalog.store.address.home, mirror_paths) as draft:
        formers = {former.osv_id: former for former in all_former_records(catalog)}
        listings, credits, left_out = _write_records(catalog, draft, formers)
        removed = _write_removals(draft, formers.values(), listings)
        for name, listing in listings.items():
            _write_archive(draft / name, sorted(osv_id for _, osv_id in listing))
            _write_listing(draft / name, listing)
        _write_listing(
            draft, [(date, f"{name}/{osv_id}") for name, listing in listings.items() for date, osv_id in listing]
        )
        names = sorted(listings)
        extents = Extents(catalog)
        not_covered = [name for name in names if not extents.is_covered(*ecosystem_named(name))]
        for name in sorted(set(names) - set(not_covered)) if for_osv_scanner else ():
            for scanner in SCANNER_FOLDERS:
                (draft / scanner / name).mkdir(parents=True)
                shutil.copyfile(draft / name / "all.zip", draft / scanner / name / "all.zip")
        not_covered = [name for name in not_covered if name not in ("GIT", NO_ECOSYSTEM_FOLDER)]
        sizes = {name: len(listings[name]) for name in names}
        mirror = Mirror(credits.total(), sizes, not_covered, len(left_out), removed)
        (draft / "ecosystems.txt").write_text("".join(f"{name}\n" for name in names))
        (draft / "left-out.csv").write_bytes("".join(csv_chunks(("id", "package", "cause"), sorted(left_out))).encode())
        (draft / "LICENSES.txt").write_bytes(_licences(credits).encode())
        coverage = MirrorCoverage(tuple(place for place in extents.holdings if extents.is_covered(*place)))
        summary = msgspec.to_builtins(mirror) | msgspec.to_builtins(coverage)
        (draft / MIRROR_SUMMARY).write_bytes(msgspec.json.format(canonical_json(summary)) + b"\n")
    return mirror


def _write_records(
    catalog: Catalog, draft: Path, formers: Mapping[str, FormerRecord]
) -> tuple[_Listings, Counter[tuple[str, str]], list[tuple[str, str, str]]]:
    """Returns each ecosystem's listing, the number of records under each credit, and what is left out."""
    listings: _Listings = defaultdict(list)
    credits: Counter[tuple[str, str]] = Counter()
    left_out, corrections = [], ServedCorrections(catalog)
    for rows in (rows for page in catalog.pages() for rows in batched(page, _LINKSETS_AT_ONCE)):
        for served in served_records(catalog, rows, corrections=corrections):
            observation, record, omissions = served.observation, with_unknown_packages(served), served.left_out
            osv_id = record["id"]
            if len(osv_id) > _MOST_NAME_BYTES:
                omissions = [("all", "the id is too long for a file's name")]
            elif record["affected"] or observation.format == "osv" or not omissions:
                credits[credit_for(id_prefix(observation) if observation.format == "osv" else observation.source)] += 1
                # If an edit or a decision took a record out of an ecosystem, the record is still written to that
                # ecosystem's folder, so that it replaces the copy that a reader may hold.
                folders = folders_of(observation) | (formers[osv_id].folders if osv_id in formers else set())
                packages = (entry["package"] for entry in record["affected"] if "package" in entry)
                folders |= {package["ecosystem"].partition(":")[0] for package in packages}
                _write_record(draft, record, folders or {NO_ECOSYSTEM_FOLDER}, listings)
            left_out += [(osv_id, *omission) for omission in omissions]
        report_progress("Writing records", credits.total())
    return listings, credits, left_out


def _write_removals(draft: Path, formers: Iterable[FormerRecord], listings: _Listings) -> int:
    """Writes a withdrawn record for each record that is gone, and returns their number."""
    count = 0
    for osv_id, folders, removal in formers:
        if removal and folders and len(osv_id) <= _MOST_NAME_BYTES:
            _write_record(draft, removal, folders, listings)
            count += 1
    return count


def _write_record(draft: Path, record: Json, folders: set[str], listings: _Listings) -> None:
    text = canonical_json(record)
    for name in folders:
        if not listings[name]:
            (draft / name).mkdir()
        (draft / name / f"{record['id']}.json").write_bytes(text)
        listings[name].append((record["modified"], record["id"]))


def _write_archive(folder: Path, ids: list[str]) -> None:
    with zipfile.ZipFile(folder / "all.zip", "w") as archive:
        for name in (f"{osv_id}.json" for osv_id in ids):
            # A ZipInfo that is created directly is dated 1980 whatever the clock says.
            member = zipfile.ZipInfo(name)
            member.external_attr = 0o644 << 16
            archive.writestr(member, (folder / name).read_bytes(), zipfile.ZIP_DEFLATED)


def _write_listing(folder: Path, listing: list[tuple[str, str]]) -> None:
    """Writes `modified_id.csv`, the latest first, since readers stop at the first date that they have already seen."""
    (folder / "modified_id.csv").write_text("".join(f"{date},{name}\n" for date, name in sorted(listing, reverse=True)))


def _licences(credits: Counter[tuple[str, str]]) -> str:
    introduction = (
        "Each record stays under its publisher's terms. Some were changed to fit OSV's schema, converted from another\n"
        "format, narrowed by a decision or corrected; `database_specific` tells of the last three.\n"
    )
    entries = (
        f"\n{name}\n  Records: {count:,}\n  Licence: {terms}\n" for (name, terms), count in sorted(credits.items())
    )
    return introduction + "".join(entries)
