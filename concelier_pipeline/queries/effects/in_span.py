"""Picks, from the effects of deciding a whole range conflict, those of one of its spans."""

from concelier_pipeline.model.disputed_span import DisputedSpan
from concelier_pipeline.packages.identity.cpes import is_cpe
from concelier_pipeline.packages.identity.purl_query import parse_query
from concelier_pipeline.packages.ranges.version_spans import overlap
from concelier_pipeline.packages.versions.schemes import scheme_of
from concelier_pipeline.queries.effects.report import Effects
from concelier_pipeline.queries.match.decided import holds_version, is_of_release


def effects_in_span(effects: Effects, span: DisputedSpan) -> Effects:
    """Returns the changes that reach into the span. A decision acts on each of its spans separately."""
    if span.is_with_product:
        return Effects()
    versions = tuple(
        change
        for change in effects.versions
        if change.package_key == span.package_key
        and is_of_release(span, change.release)
        and change.versions
        and overlap(scheme_of(span.package_key), change.versions, span.versions)
    )
    unlisted = tuple(package for package in effects.unlisted if package == span.package)
    watched = (change for change in effects.watched if (versions or unlisted) and _may_be_in(span, change.purl))
    return Effects(versions, tuple(watched), unlisted=unlisted)


def _may_be_in(span: DisputedSpan, purl: str) -> bool:
    """Tells whether a changed component may owe its change to this span.

    If the purl does not name the span's package, the SBOM may still name that package as the component's source
    package, or as the package that installed the component.
    """
    lookups = [] if is_cpe(purl) else [lookup for lookup in parse_query(purl).lookups if lookup.key == span.package_key]
    return any(holds_version(span, lookup) for lookup in lookups) if lookups else True
