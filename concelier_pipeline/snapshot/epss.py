"""Looks up EPSS scores, which are joined to linksets when the linksets are read."""

from collections.abc import Iterable

from concelier_pipeline.model.epss import Epss
from concelier_pipeline.model.ids import is_cve
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.store.epss import HeldDay, load_epss_state, scores_of


def epss_day(catalog: Catalog) -> HeldDay | None:
    """Returns the day of EPSS scores that applies at the catalog's moment, or None.

    Only the newest day is kept, so a query about a time before that day was loaded gets no scores.
    """
    day, asked = load_epss_state(catalog.store).current, catalog.moment
    if not (day and asked):
        return day
    was_loaded = day.published_at <= asked.at or day.run_id == asked.run_id
    return day if was_loaded and day.date <= asked.at else None


def epss_of(catalog: Catalog, advisory_ids: Iterable[str]) -> dict[str, Epss]:
    """Returns the EPSS scores by id, for the ids that are CVEs with a score."""
    cves = set(filter(is_cve, advisory_ids))
    if not (cves and (day := epss_day(catalog))):
        return {}
    return {cve: Epss(*values, day.date) for cve, values in scores_of(catalog.store, day, cves).items()}
