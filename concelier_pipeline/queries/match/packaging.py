"""Adjusts a finding for the way in which a distribution packages the software.

A distribution backports fixes without changing the upstream version, so its verdict decides for a library that one of
its packages installed. And a package that holds only the kernel's headers runs none of the kernel's code.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.ids import fold
from concelier_pipeline.packages.identity.purl_query import Component, PackageQuery
from concelier_pipeline.packages.identity.spellings import BINARIES
from concelier_pipeline.queries.match.report import Finding, MatchClaim

_KERNEL_HEADERS = re.compile(
    r"deb:[^/]+/(linux-libc-dev(-.+-cross)?|linux(-.+)?-headers(-.+)?)"
    r"|rpm:[^/]+/(kernel(-.+)?-headers|linux-glibc-devel)"
    r"|apk:[^/]+/linux-headers"
)
_ONLY_HEADERS = "This package holds only the kernel's header files, and none of its code."


class Owner(NamedTuple):
    """Holds what the distribution says of a deb, rpm or apk package that installed another component."""

    name: str
    # Whether the tenant holds the whole database of the package's release, and no unread input concerns the package.
    is_covered: bool
    # Both mappings are keyed by folded flaw id. A flaw that the distribution's records do not mention is in neither.
    findings: Mapping[str, Finding]
    clearing_claims: Mapping[str, tuple[MatchClaim, ...]]


def holds_only_kernel_headers(component: Component, query: PackageQuery) -> bool:
    """Tells whether this is a package of headers, or Debian's source package `linux` with only such binaries listed."""
    distribution, _, name = query.package.key.rpartition("/")
    binaries = dict(component.hints).get(BINARIES, name) if distribution.startswith("deb:") else name
    return all(_KERNEL_HEADERS.fullmatch(f"{distribution}/{binary}") for binary in binaries.split(" "))


def in_kernel_headers(finding: Finding) -> tuple[Finding, bool]:
    return replace(finding, packaging=_ONLY_HEADERS), True


def as_owned(finding: Finding, owners: Sequence[Owner]) -> tuple[Finding, bool]:
    """Returns the finding as its owners' distribution judges it, and whether it is cleared.

    A flaw that the distribution does not mention is not cleared. Errata name only the flaws that are fixed, so a flaw
    with no record may still be there.
    """
    flaw = fold(finding.advisory_id)
    installed = f"It was installed by {', '.join(owner.name for owner in owners)}"
    if open_findings := [owner.findings[flaw] for owner in owners if flaw in owner.findings]:
        gravest = max(open_findings, key=lambda owner_finding: owner_finding.gravity)
        return replace(
            finding,
            verdict=gravest.verdict,
            band=gravest.band or finding.band,
            severities=tuple(dict.fromkeys((*gravest.severities, *finding.severities))),
            errata=gravest.errata,
            owner_claims=gravest.claims,
            packaging=f"{installed}, which has the same finding. The fix has to come from the distribution.",
        ), False
    if not all(flaw in owner.clearing_claims for owner in owners):
        return replace(
            finding, packaging=f"{installed}, but the distribution's records do not mention this flaw."
        ), False
    claims = tuple(dict.fromkeys(claim for owner in owners for claim in owner.clearing_claims[flaw]))
    cleared = f"{installed}, which is fixed or not affected according to {', '.join(_records(claims))}"
    finding = replace(finding, owner_claims=claims)
    if all(owner.is_covered for owner in owners):
        return replace(finding, packaging=f"{cleared}."), True
    doubt = "The tenant may lack other records of the distribution about it."
    verdict = "unknown" if finding.verdict == "unknown" else "disputed"
    return replace(finding, verdict=verdict, packaging=f"{cleared}. {doubt}"), False


def _records(claims: Sequence[MatchClaim]) -> list[str]:
    return list(dict.fromkeys(claim.advisory_id for claim in claims))
