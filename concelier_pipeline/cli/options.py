"""Options that several commands share."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from concelier_pipeline.model.errors import UsageError

# An exit status besides 0 (done), 1 (failed or not found) and 2 (wrong usage). A gate chooses its own exit status.
DONE_WITH_PROBLEMS = 3

Tenant = Annotated[str, Option(envvar="CONCELIER_TENANT", help="The tenant to work on.")]
AsJson = Annotated[bool, Option("--json", help="Write one JSON value, and nothing else, to standard output.")]
Author = Annotated[str | None, Option(help="The name to record as the author. The default is your account's name.")]
SeenDryRun = Annotated[
    str | None,
    Option(
        metavar="CODE",
        help="The code that --dry-run printed. The change is saved only if nothing has changed since that dry run.",
    ),
]
AsOf = Annotated[
    str | None,
    Option(
        metavar="TIME|RUN", help="Answer from the data as it was at this ISO 8601 time, or after the run with this id."
    ),
]
Paths = Annotated[
    list[Path] | None,
    Argument(help="The files, folders, zip or tar archives and .gz files to read advisories from.", show_default=False),
]
Source = Annotated[
    str | None, Option(help="File every record under this source, in place of the source that the record names.")
]
SnapshotName = Annotated[
    str | None,
    Option(
        "--snapshot",
        metavar="NAME",
        help="Treat the paths as a complete copy of the feed NAME, and remove the feed's records that they lack.",
    ),
]
AllowRemovals = Annotated[
    bool, Option("--allow-removals", help="Let a complete copy of a feed remove over 10% of the feed's records.")
]
VexFiles = Annotated[
    list[Path] | None,
    Option(
        "--vex",
        metavar="FILE",
        help="Apply this OpenVEX, CycloneDX VEX or CSAF VEX file. May be repeated.",
        dir_okay=False,
    ),
]
Product = Annotated[
    str | None,
    Option(
        metavar="PURL|NAME",
        help="Name the product that contains the packages, if no SBOM names it, so that VEX statements about "
        "that product apply.",
    ),
]
Purls = Annotated[
    list[str] | None,
    Argument(
        metavar="[PURL|CPE]...",
        help="The packages to check, such as pkg:pypi/django@4.2.1 or cpe:2.3:a:haxx:curl:8.1.0.",
        show_default=False,
    ),
]
SbomFiles = Annotated[
    list[Path] | None,
    Option(
        metavar="FILE",
        help="Check the packages of this SBOM: CycloneDX as JSON or XML, or SPDX as JSON. Give - for standard input.",
    ),
]


def require_packages(purls: list[str] | None, sboms: list[Path] | None) -> None:
    """Raises UsageError if neither a purl nor an SBOM is given, or if a file is given in place of a purl."""
    from concelier_pipeline.formats.sbom import MAKE_ONE

    if not purls and not sboms:
        raise UsageError("give a purl such as pkg:pypi/django@4.2.1, or --sbom FILE")
    if paths := [purl for purl in purls or () if not purl.lower().startswith("pkg:") and os.path.lexists(purl)]:
        raise UsageError(f"{paths[0]} is no purl. Give an SBOM with --sbom. {MAKE_ONE}")


def sbom_input(path: Path) -> tuple[str, bytes]:
    """Returns the SBOM's name, for use in messages, and its bytes. The path `-` means standard input."""
    from concelier_pipeline.formats.sbom import MAX_SBOM_BYTES, sbom_bytes

    if str(path) == "-":
        return "standard input", sys.stdin.buffer.read(MAX_SBOM_BYTES + 1)
    return str(path), sbom_bytes(path)


def why_or_placeholder(why: str | None, dry_run: bool) -> str:
    """Returns the value of `--why`, which only a dry run may leave out."""
    if why is None and not dry_run:
        raise UsageError("give the reason in words with --why")
    return "(no reason given yet)" if why is None else why
