"""Tells whether an accepted risk carries over to a component: a later patch release, or a sibling binary."""

import re
from typing import Any

from msgspec.structs import replace

from concelier_pipeline.model.vex import Software, Target
from concelier_pipeline.packages.identity.cpes import parse_cpe
from concelier_pipeline.packages.identity.purl_query import without_epoch
from concelier_pipeline.packages.identity.purls import purl_text, split_purl
from concelier_pipeline.packages.identity.vex_names import Identity, query_of, statement_matches
from concelier_pipeline.packages.versions.cpe_versions import version_order
from concelier_pipeline.packages.versions.schemes import CPE_SCHEME, scheme_of, sort_key

# Matches the major and the minor version: `2.36` in `2.36.1-8`, and `2021` in `2021a-1`.
_RELEASE_LINE = re.compile(r"v?(\d+(?:\.\d+)?)")


def is_same_or_later_patch(scheme: str, earlier: str | None, later: str | None) -> bool:
    """Tells whether `later` has the major and minor version of `earlier`, and is not below it.

    For example, 2.36.2 and 2.36.1-8+deb11u2 are later patches of 2.36.1-8. The versions 2.37.0 and 2.36.0 are not.
    """
    if not earlier or not later:
        return False
    if without_epoch(earlier) == earlier:
        later = without_epoch(later)
    if earlier == later:
        return True
    lines = [_RELEASE_LINE.match(without_epoch(version)) for version in (earlier, later)]
    if not (lines[0] and lines[1] and lines[0][1] == lines[1][1]):
        return False
    keys: list[Any] = [
        version_order(version) if scheme == CPE_SCHEME else sort_key(scheme, version) for version in (earlier, later)
    ]
    return None not in keys and bool(keys[0] <= keys[1])


def carries_over(target: Target, given: Identity) -> bool:
    """Tells whether the target covers the given component as a patch release, or as a binary of its source package."""
    return (target.with_patches and _is_patch_of(target.software, given)) or (
        target.with_binaries and _is_built_from(target.software, given)
    )


def _is_patch_of(software: Software, given: Identity) -> bool:
    """Tells whether the given component is the package that a statement names, at that version or a later patch."""
    if (wanted := query_of(software.purl)) and (query := query_of(given.purl, given.hints)):
        any_version = Software(purl_text(replace(split_purl(software.purl or ""), version=None)))
        scheme, version = scheme_of(query.package.key), query.version or given.version
        return is_same_or_later_patch(scheme, wanted.version, version) and statement_matches(any_version, None, given)
    if not (cpe := parse_cpe(software.cpe or "")):
        return False
    return any(
        is_same_or_later_patch(CPE_SCHEME, cpe.version, other.version)
        and statement_matches(software, None, Identity(cpes=(other._replace(version=cpe.version),)))
        for other in given.cpes
    )


def _is_built_from(software: Software, given: Identity) -> bool:
    """Tells whether the given component is built from the stated source package, or from a later patch of it."""
    wanted, query = query_of(software.purl), query_of(given.purl, given.hints)
    if not wanted or not query or query.source.key != wanted.package.key:
        return False
    # A binary may have an epoch of its own, so epochs say nothing about the source package's version.
    stated, built = without_epoch(wanted.version or ""), query.source.version
    return is_same_or_later_patch(scheme_of(wanted.package.key), stated, built)
