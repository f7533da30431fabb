"""`concelier export`: writes a tenant's data as JSON, CSV or Parquet, as an OSV mirror, a data set or VEX."""

import sys
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, TypeVar

import typer

from concelier_pipeline.cli.options import AsOf, Tenant
from concelier_pipeline.cli.render.output import (
    JsonText,
    json_array,
    json_lines,
    print_json,
    say,
    warn,
    write_csv,
    write_json,
)
from concelier_pipeline.model.canonical import canonical_json
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.event import FINDING_UPDATED, LINKSET_UPDATED
from concelier_pipeline.model.files import atomic_write, output_file, path_text
from concelier_pipeline.queries import exports
from concelier_pipeline.queries.notices import notices_about
from concelier_pipeline.queries.tables.columns import Tidy
from concelier_pipeline.queries.tables.csv_text import csv_chunks
from concelier_pipeline.queries.tables.observations import ALL_REVISIONS
from concelier_pipeline.queries.tables.tidy import TABLES
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import Catalog, catalog_of
from concelier_pipeline.store.opening import open_store
from concelier_pipeline.store.state import load_state

if TYPE_CHECKING:
    from concelier_pipeline.operations.correction_files import WrittenChanges
    from concelier_pipeline.operations.dataset import Dataset
    from concelier_pipeline.operations.osv_mirror import Mirror
    from concelier_pipeline.queries.judgments.export import VexFormat

app = typer.Typer()

_Written = TypeVar("_Written", bound="Mirror | Dataset | WrittenChanges")


# The exports that are written as whole JSON documents, by name.
# Every other export is a table, and in JSON each of its rows becomes one object.
_WHOLE_DOCUMENTS: dict[str, Callable[[Catalog], Iterable[JsonText]]] = {
    "observations": exports.observations,
    "linksets": exports.linksets,
    "cache": exports.cache,
    "events": exports.events,
    "finding-events": lambda catalog: exports.events(catalog, FINDING_UPDATED),
    "linkset-events": lambda catalog: exports.events(catalog, LINKSET_UPDATED),
}
_NAMES = [*(TABLES | _WHOLE_DOCUMENTS), "osv", "dataset", "vex", "correction"]


class ExportFormat(StrEnum):
    jsonl = "jsonl"
    json = "json"
    csv = "csv"
    parquet = "parquet"
    openvex = "openvex"
    cyclonedx = "cyclonedx"


_BY_SUFFIX = {form.value: form for form in (ExportFormat.json, ExportFormat.csv, ExportFormat.parquet)}


def _documents(catalog: Catalog, what: str, all_revisions: bool) -> Iterable[JsonText]:
    if what in _WHOLE_DOCUMENTS:
        return exports.all_revisions(catalog) if all_revisions else _WHOLE_DOCUMENTS[what](catalog)
    columns, lines = (ALL_REVISIONS if all_revisions else TABLES)[what]
    return (canonical_json(dict(zip(columns, line, strict=True))) for line in lines(catalog))


def _write_table(out: IO[bytes], catalog: Catalog, table: Tidy, form: ExportFormat) -> None:
    lines = table.lines(catalog)
    if form is ExportFormat.parquet:
        from concelier_pipeline.queries.tables.frames import write_parquet

        write_parquet(out, table.columns, lines)
    else:
        write_csv(out, csv_chunks(table.columns, lines))
    out.flush()


def _format_of(requested_format: ExportFormat | None, output: Path | None, as_json: bool) -> ExportFormat:
    if output:
        return requested_format or _BY_SUFFIX.get(output.suffix[1:].lower(), ExportFormat.jsonl)
    if as_json and requested_format not in (None, ExportFormat.json):
        raise UsageError(f"standard output cannot be both --json and --format {requested_format}; add --output FILE")
    if requested_format is ExportFormat.parquet and sys.stdout.isatty():
        raise UsageError("Parquet is not for a terminal; add --output FILE")
    return requested_format or (ExportFormat.json if as_json else ExportFormat.jsonl)


def _write_folder(tenant: str, as_of: str | None, write: Callable[[Catalog], _Written]) -> _Written:
    """Runs an export that fills a folder, prints its notices, and returns its summary."""
    from concelier_pipeline.cli.render.progress import progress_bar

    with open_store(load_settings(), tenant) as store, store.snapshot(), progress_bar():
        catalog = catalog_of(store, as_of)
        written = write(catalog)
        notices = [*notices_about(catalog, load_state(store)), *written.notices]
    for notice in notices:
        warn(f"notice: {notice}")
    return written


def _export_osv(tenant: str, as_of: str | None, folder: Path, osv_scanner: bool, as_json: bool) -> None:
    from concelier_pipeline.operations.osv_mirror import write_mirror

    mirror = _write_folder(tenant, as_of, lambda catalog: write_mirror(catalog, folder, osv_scanner))
    if as_json:
        print_json(mirror)
    else:
        say(f"Wrote {mirror.records:,} records to {path_text(folder)}: {', '.join(mirror.ecosystems)}")


def _export_dataset(tenant: str, as_of: str | None, folder: Path, include: list[str], as_json: bool) -> None:
    from concelier_pipeline.operations.dataset import write_dataset

    dataset = _write_folder(tenant, as_of, lambda catalog: write_dataset(catalog, folder, include))
    if as_json:
        print_json(dataset)
    else:
        say(f"Wrote {len(dataset.tables)} tables to {path_text(folder)}, from: {', '.join(dataset.sources)}")
        say(f"As of {dataset.moment}, digest {dataset.digest}")


def _export_correction(tenant: str, as_of: str | None, flaw: str, folder: Path, as_json: bool) -> None:
    from concelier_pipeline.operations.correction_files import write_upstream_changes

    written = _write_folder(tenant, as_of, lambda catalog: write_upstream_changes(catalog, flaw, folder))
    if as_json:
        print_json(written)
        return
    say(
        *(
            [f"Wrote {change.record} and {change.diff}" for change in written.changes]
            or ["No OSV record needs a change."]
        )
    )
    for record in written.not_exported:
        say(f"Tell {record.source} of {record.advisory_id} and {record.package} in words: {record.cause}.")


def _export_vex(
    tenant: str, as_of: str | None, watch: str, form: "VexFormat", product: str | None, author: str | None
) -> bytes:
    from concelier_pipeline.formats.vex.writing import document_bytes
    from concelier_pipeline.queries.judgments.export import export_vex

    settings = load_settings()
    with open_store(settings, tenant) as store, store.snapshot():
        document, notices = export_vex(catalog_of(store, as_of), settings, watch, form, product, author)
    for notice in notices:
        warn(f"notice: {notice}")
    return document_bytes(document)


def _write_document(document: bytes, output: Path | None, form: str, as_json: bool) -> None:
    if not output:
        write_json([document])
        return
    with atomic_write(output_file(output)) as out:
        out.write(document)
    if as_json:
        print_json({"file": path_text(output), "format": form})
    else:
        warn(f"Wrote {path_text(output)}")


@app.command()
def export(
    what: Annotated[str, typer.Argument(help=f"What to export: {', '.join(_NAMES)}.", show_default=False)],
    flaw: Annotated[
        str | None, typer.Argument(help="For `export correction`: the id of the corrected flaw.", show_default=False)
    ] = None,
    asked: Annotated[
        ExportFormat | None,
        typer.Option(
            "--format",
            help="The format to write. By default the suffix of --output decides, and otherwise the format is jsonl.",
        ),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            help="The file to write, or the folder for osv, dataset and correction. The output appears only once it "
            "is complete.",
        ),
    ] = None,
    all_revisions: Annotated[
        bool,
        typer.Option(
            "--all-revisions",
            help="For `export observations` and `export upstream_records`: also write the copies that were superseded "
            "or removed, or never became current.",
        ),
    ] = False,
    osv_scanner: Annotated[
        bool, typer.Option("--osv-scanner", help="For `export osv`: add the folders that OSV-Scanner reads offline.")
    ] = False,
    include: Annotated[
        list[str] | None,
        typer.Option(
            help="For `export dataset`: also include this in-house source, or a table that is left out by default, "
            "such as `decisions`. May be repeated."
        ),
    ] = None,
    watch: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="For `export vex`: the watched product whose judgments are written."),
    ] = None,
    product: Annotated[
        str | None,
        typer.Option(
            metavar="PURL|NAME",
            help="For `export vex`: the product's name in the document, in place of the name in its SBOM.",
        ),
    ] = None,
    author: Annotated[
        str | None, typer.Option(help="For `export vex`: who issues the document. The default is the tenant's name.")
    ] = None,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: Annotated[
        bool,
        typer.Option(
            "--json",
            help="Write one JSON value to standard output: the exported data, or with --output a summary of what was "
            "written.",
        ),
    ] = False,
) -> None:
    """Write a tenant's data as JSON Lines, CSV or Parquet, as an OSV mirror, a public data set or a product's VEX."""
    if what == "correction" or flaw:
        has_others = any((asked, all_revisions, osv_scanner, include, watch, product, author))
        if what != "correction" or not (flaw and output) or has_others:
            raise UsageError("for changes to send upstream, use: concelier export correction FLAW --output FOLDER")
        _export_correction(tenant, as_of, flaw, output, as_json)
        return
    if what == "vex" or watch or product or author or asked in ("openvex", "cyclonedx"):
        has_others = any((all_revisions, osv_scanner, include, asked not in (None, "json", "openvex", "cyclonedx")))
        if what != "vex" or not watch or has_others:
            raise UsageError("for VEX, use: concelier export vex --watch NAME [--format openvex|cyclonedx]")
        vex_format: VexFormat = "cyclonedx" if asked is ExportFormat.cyclonedx else "openvex"
        _write_document(_export_vex(tenant, as_of, watch, vex_format, product, author), output, vex_format, as_json)
        return
    if what == "dataset" or include:
        if what != "dataset" or not output or asked or all_revisions or osv_scanner:
            raise UsageError("for a data set, use: concelier export dataset --output FOLDER [--include NAME]")
        _export_dataset(tenant, as_of, output, include or [], as_json)
        return
    if what == "osv" or osv_scanner:
        if what != "osv" or not output or asked or all_revisions:
            raise UsageError("for a mirror, use: concelier export osv --output FOLDER [--osv-scanner]")
        _export_osv(tenant, as_of, output, osv_scanner, as_json)
        return
    form = _format_of(asked, output, as_json)
    tabular = form in (ExportFormat.csv, ExportFormat.parquet)
    if what not in _NAMES:
        raise UsageError(f"there is nothing named {what!r} to export; choose from: {', '.join(_NAMES)}")
    if all_revisions and what not in ALL_REVISIONS:
        raise UsageError("--all-revisions is for observations and upstream_records; for the rest, use --as-of")
    if tabular and what not in TABLES:
        raise UsageError(f"{what} can only be written as JSON. The tables are: {', '.join(TABLES)}")
    with open_store(load_settings(), tenant) as store, store.snapshot():
        catalog = catalog_of(store, as_of)
        with atomic_write(output_file(output)) if output else nullcontext(sys.stdout.buffer) as out:
            if tabular:
                _write_table(out, catalog, (ALL_REVISIONS if all_revisions else TABLES)[what], form)
            else:
                documents = _documents(catalog, what, all_revisions)
                chunks = json_array(documents) if form is ExportFormat.json else json_lines(documents)
                (out.writelines if output else write_json)(chunks)
        for notice in notices_about(catalog, load_state(store), of_linksets=what not in ALL_REVISIONS):
            warn(f"notice: {notice}")
    if output and as_json:
        print_json({"file": path_text(output), "format": form.value})
    elif output:
        warn(f"Wrote {what} to {output}")
