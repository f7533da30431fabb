"""`concelier accept`: states that a product is affected by a flaw, and that the risk is accepted for a while."""

import getpass
from typing import Annotated

import typer
from typer import Option

from concelier_pipeline.cli import judging
from concelier_pipeline.cli.options import AsJson, Author, Tenant
from concelier_pipeline.settings import DEFAULT_TENANT

app = typer.Typer()


@app.command()
def accept(
    flaw: judging.FlawId,
    why: Annotated[str, Option(help="Why the risk is acceptable, and what you do about it.", show_default=False)],
    expires: Annotated[
        str,
        Option(
            metavar="TIME",
            help="The time at which the acceptance ends, and the finding counts again.",
            show_default=False,
        ),
    ],
    package: judging.JudgedPackage = None,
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
    """Accept the risk of a flaw that affects your product, so that it does not fail `match --fail-on` for a while."""
    from concelier_pipeline.operations.judge import Judging

    asked = Judging(flaw, why, author or getpass.getuser(), expires, None, package, only_this_binary, product)
    judging.judge_and_report(asked, vex, watches, sbom, dry_run, tenant, as_json)
