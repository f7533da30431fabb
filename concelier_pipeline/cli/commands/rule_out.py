"""`concelier rule-out`: states that a product is not affected by a flaw."""

import getpass
from typing import Annotated

import typer
from typer import Option

from concelier_pipeline.cli import judging
from concelier_pipeline.cli.options import AsJson, Author, Tenant
from concelier_pipeline.model.vex import JUSTIFICATIONS
from concelier_pipeline.settings import DEFAULT_TENANT

app = typer.Typer()


@app.command("rule-out")
def rule_out(
    flaw: judging.FlawId,
    justification: Annotated[
        str,
        Option(
            metavar="CODE", help=f"Why the product is not affected: {', '.join(JUSTIFICATIONS)}.", show_default=False
        ),
    ],
    package: judging.JudgedPackage = None,
    why: Annotated[
        str, Option(help="How you know that the product is not affected, in your own words.", show_default=False)
    ] = "",
    expires: Annotated[
        str | None,
        Option(
            metavar="TIME",
            help="The time at which the statement ends, and the finding counts again. By default it does not expire.",
        ),
    ] = None,
    vex: judging.TargetFile = None,
    watches: judging.TargetWatches = None,
    sbom: judging.JudgedSbom = None,
    only_this_binary: judging.OnlyThisBinary = False,
    product: judging.OnlyInProduct = None,
    author: Author = None,
    dry_run: judging.DryRun = False,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """State that a flaw does not affect your product, with one of VEX's justifications."""
    from concelier_pipeline.operations.judge import Judging

    asked = Judging(flaw, why, author or getpass.getuser(), expires, justification, package, only_this_binary, product)
    judging.judge_and_report(asked, vex, watches, sbom, dry_run, tenant, as_json)
