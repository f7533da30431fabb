"""`concelier backtest`: tells when each source first called some packages affected."""

import typer

from concelier_pipeline.cli.options import AsJson, AsOf, Purls, SbomFiles, Tenant, require_packages, sbom_input
from concelier_pipeline.cli.render.output import print_json
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.snapshot.catalog import catalog_of
from concelier_pipeline.store.opening import open_store

app = typer.Typer()


@app.command()
def backtest(
    purls: Purls = None,
    sbom: SbomFiles = None,
    as_of: AsOf = None,
    tenant: Tenant = DEFAULT_TENANT,
    as_json: AsJson = False,
) -> None:
    """Show when each source first called these package versions affected, and which source was earliest."""
    from concelier_pipeline.cli.render.backtest import print_backtest
    from concelier_pipeline.cli.render.match import warn_of_gaps
    from concelier_pipeline.cli.render.progress import progress_bar
    from concelier_pipeline.formats.sbom import read_sbom
    from concelier_pipeline.queries.backtest import backtesting

    require_packages(purls, sbom)
    settings, sboms = load_settings(), [read_sbom(data, name) for name, data in map(sbom_input, sbom or ())]
    with open_store(settings, tenant) as store, store.snapshot(), progress_bar():
        report = backtesting.backtest(catalog_of(store, as_of), settings, purls or (), sboms)
    if as_json:
        print_json(report)
    else:
        print_backtest(report)
    warn_of_gaps(report.notices, report.stale_feeds, tenant)
