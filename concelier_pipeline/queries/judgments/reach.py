"""Names a finding's package in a VEX statement, so that the statement reaches no finding that it is not meant for.

A statement usually leaves out the architecture, and an acceptance also covers later patch releases. If the product
has such a sibling now, and the sibling is to be left alone, then the statement has to be narrower.
"""

from collections.abc import Iterable, Sequence

from concelier_pipeline.model.vex import Software, Target
from concelier_pipeline.packages.identity.patch_releases import carries_over
from concelier_pipeline.packages.identity.portable_names import component_names
from concelier_pipeline.packages.identity.vex_names import statement_matches
from concelier_pipeline.queries.judgments.choice import PlacedFinding


def reached(targets: Sequence[Target], findings: Iterable[PlacedFinding]) -> list[PlacedFinding]:
    return [
        placed
        for placed in findings
        if any(
            statement_matches(target.software, None, placed.identity) or carries_over(target, placed.identity)
            for target in targets
        )
    ]


def narrowed(target: Target, spared: Sequence[PlacedFinding]) -> Target | None:
    """Returns as much of the target as reaches none of the spared findings, or None if its very name reaches one."""
    attempts = target, target._replace(with_binaries=False), target._replace(with_binaries=False, with_patches=False)
    return next((attempt for attempt in attempts if not reached([attempt], spared)), None)


def names_apart(placed: PlacedFinding, spared: Sequence[PlacedFinding]) -> list[Software]:
    """Returns names of the finding's package that fit none of the spared findings. There may be no such name.

    For example, if the `i386` build of a package is spared, then the `amd64` build is named by its whole purl.
    """
    usual = component_names(placed.identity)
    whole = [Software(placed.identity.purl)] if usual and usual[0].purl else []
    return next((names for names in (usual, whole) if not reached([Target(name) for name in names], spared)), [])
