"""Holds what `accept` and `rule-out` share: their options, and the saving and reporting of a judgment."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from concelier_pipeline.cli.options import sbom_input
from concelier_pipeline.cli.render.output import print_json, say
from concelier_pipeline.model.text import counted
from concelier_pipeline.packages.identity.purls import readable_purl
from concelier_pipeline.settings import load_settings
from concelier_pipeline.store.opening import open_store

if TYPE_CHECKING:
    from concelier_pipeline.operations.judge import Judging, JudgmentMade

FlawId = Annotated[str, Argument(metavar="FLAW", help="Any id of the flaw.", show_default=False)]
JudgedPackage = Annotated[
    str | None,
    Argument(
        metavar="[PURL|CPE]",
        help="The package that the statement is about. A source package stands for all its binary packages. "
        "Leave this out to cover the whole product.",
        show_default=False,
    ),
]
TargetFile = Annotated[
    Path | None,
    Option(
        "--vex",
        metavar="FILE",
        dir_okay=False,
        help="Add the statement to this OpenVEX file. The file is created if it does not exist.",
    ),
]
TargetWatches = Annotated[
    list[str] | None,
    Option(
        "--watch",
        metavar="NAME",
        help="Save the statement with this watched product, and not in a file. May be repeated.",
    ),
]
JudgedSbom = Annotated[Path | None, Option(metavar="FILE", help="With --vex: the product's SBOM.")]
OnlyThisBinary = Annotated[
    bool, Option("--only-this-binary", help="Leave out the other binaries of the named source package.")
]
OnlyInProduct = Annotated[
    str | None, Option(metavar="PURL|NAME", help="Apply the statement only where the package is part of this product.")
]
DryRun = Annotated[
    bool, Option("--dry-run", help="Show the findings that the statement would cover, and save nothing.")
]


def judge_and_report(
    judging: "Judging",
    vex: Path | None,
    watches: list[str] | None,
    sbom: Path | None,
    dry_run: bool,
    tenant: str,
    as_json: bool,
) -> None:
    from concelier_pipeline.formats.sbom import read_sbom
    from concelier_pipeline.operations.judge import judge

    settings, listed = load_settings(), None
    if sbom:
        name, data = sbom_input(sbom)
        listed = read_sbom(data, name)
    with open_store(settings, tenant) as store:
        made = judge(store, settings, judging, watches or [], vex, listed, dry_run)
    if as_json:
        print_json(made)
    else:
        say(*_lines(made, vex, dry_run))


def _lines(made: "JudgmentMade", vex: Path | None, dry_run: bool) -> list[str]:
    is_accepted = made.status == "affected"
    until = f" until {made.expires_at[:10]}" if made.expires_at else ""
    verb = "would be" if dry_run else "is"
    what = f"The risk of {made.advisory_id} {verb} accepted" if is_accepted else f"{made.advisory_id} {verb} ruled out"
    lines = [f"{what}{until}, for {counted(len(made.covers), 'finding')}:"]
    for covered in made.covers:
        place = f"{covered.watch}: " if covered.watch else ""
        lines.append(f"  {place}{readable_purl(covered.purl).partition('?')[0]} ({covered.risk.in_words})")
    if is_accepted:
        lines.append(
            "A finding reopens earlier if the flaw becomes exploited, its severity rises or a first fix appears."
        )
    if dry_run:
        return [*lines, "Nothing was saved."]
    if vex:
        return [*lines, f"It applies wherever you run `concelier match --vex {vex}`."]
    return [*lines, f"This is judgment {made.id}. `concelier judgments withdraw {made.id} --why TEXT` takes it back."]
