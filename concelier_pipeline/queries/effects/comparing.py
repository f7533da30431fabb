"""Compares what `match` reports of some flaws before and after a change. Call it inside `store.snapshot()`.

No rule about verdicts is repeated here. Each answer comes from the matcher's own code, so a preview cannot disagree
with a later match.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.model.decision import Decision
from concelier_pipeline.model.version_span import VersionSpan
from concelier_pipeline.packages.identity.package import key_type
from concelier_pipeline.packages.ranges.product_verdicts import cpe_key_in
from concelier_pipeline.queries.effects.changed_catalog import ChangedCatalog
from concelier_pipeline.queries.effects.probes import Probe, probes_of
from concelier_pipeline.queries.effects.reach import flaws_depending_on, packages_of_flaws
from concelier_pipeline.queries.effects.reopenings import correction_notes, statement_notes
from concelier_pipeline.queries.effects.report import ComponentChange, Effects, Reported, VersionChange
from concelier_pipeline.queries.effects.survey import ProbeFindings, surveys_of
from concelier_pipeline.queries.effects.transitions import Successors, Transition, transitions
from concelier_pipeline.queries.effects.watched import WatchedProducts, WatchSurvey
from concelier_pipeline.queries.match.decided import StandingDecisions
from concelier_pipeline.queries.match.vex_links import ProposedEdit
from concelier_pipeline.snapshot.catalog import Catalog
from concelier_pipeline.snapshot.decisions import decisions_of
from concelier_pipeline.store.tables import LinksetRow

# The most named versions for which spans are listed. The time grows with the square of their number, and far faster
# for a product, where each version is judged against all the others.
MOST_OF_PACKAGE, MOST_OF_PRODUCT = 3000, 400
# If there are too many versions to list spans, about this many versions still tell whether the flaw is left with an
# open finding.
_SAMPLED_VERSIONS = 50

_OF_PRODUCTS = "A product's spans are for a CPE that names no edition or platform. With those, its verdict may differ."
_OF_RPMS = "An RPM's spans are for builds like those that the records name. In another stream, its verdict may differ."

_Decisions = Mapping[str, StandingDecisions]


class _Probed(NamedTuple):
    """Holds the findings of one package and release at each probe, before the change and after it."""

    key: str
    package: str
    release: str
    probes: list[Probe]
    before: list[ProbeFindings]
    after: list[ProbeFindings]
    # True if the probes are only a sample, so that their spans must not be listed.
    is_sample: bool


def effects_of_rows(
    catalog: Catalog,
    changed: Mapping[str, LinksetRow | None],
    edit: ProposedEdit | None = None,
    successors: Successors | None = None,
) -> Effects:
    """Returns the effects of replacing some linksets, as a correction or a link does.

    `changed` has the new row of each linkset by key, from `build_row`, or None for a linkset that would be gone. A
    decision that the change would reopen no longer counts after it. `edit` is the link or unlink, if the change is one,
    and `successors` tells between which flaws that edit moves records.
    """
    after = ChangedCatalog(catalog, changed)
    flaws = set(changed) | flaws_depending_on(catalog, changed) | flaws_depending_on(after, changed)
    comparison = _Comparison(catalog, after, flaws, WatchedProducts(catalog.store))
    effects = comparison.effects(_in_force(after, flaws), successors or {})
    # A correction's own preview tells what it replaces, and it cannot reopen any other correction.
    of_corrections = correction_notes(catalog, after, flaws) if edit else ()
    of_statements = statement_notes(catalog, after, flaws, comparison.sboms, edit)
    return replace(effects, notes=(*effects.notes, *of_corrections, *of_statements))


class DecisionEffects:
    """Tells the effects of other decisions on one flaw. Trying several choices costs little more than trying one."""

    def __init__(self, catalog: Catalog, key: str, watches: WatchedProducts | None = None) -> None:
        self._key = key
        self._comparison = _Comparison(catalog, catalog, {key}, watches or WatchedProducts(catalog.store))
        self._known: dict[Hashable, Effects] = {}

    def of(self, decisions: Iterable[Decision]) -> Effects:
        """Returns what would change if the flaw had exactly the given decisions, with the given states."""
        in_force = StandingDecisions(decisions)
        if in_force.substance not in self._known:
            self._known[in_force.substance] = self._comparison.effects({self._key: in_force}, {})
        return self._known[in_force.substance]


def _in_force(catalog: Catalog, flaws: Collection[str]) -> _Decisions:
    by_key = decisions_of(catalog, catalog.rows(flaws).values())
    return {key: StandingDecisions(decisions) for key, decisions in by_key.items()}


class _Comparison:
    def __init__(self, before: Catalog, after: Catalog, flaws: Collection[str], watches: WatchedProducts) -> None:
        self._before, self._after, self._flaws, self._watches = before, after, flaws, watches
        self._decisions = _in_force(before, flaws)
        reached = [packages_of_flaws(catalog, flaws) for catalog in dict.fromkeys((before, after))]
        keys = {key for packages in reached for key in packages.own}
        self._probed = list(self._probe(sorted(keys)))
        self.sboms = watches.with_packages(keys.union(*(packages.variants for packages in reached)))
        old = WatchSurvey(before, self.sboms, flaws)
        self._watched_before = old.reported(self._decisions)
        self._watched_after = old if after is before else WatchSurvey(after, self.sboms, flaws)

    def _probe(self, keys: list[str]) -> Iterator[_Probed]:
        old = surveys_of(self._before, keys, self._flaws)
        new = old if self._after is self._before else surveys_of(self._after, keys, self._flaws)
        for key in keys:
            name = old[key].name or new[key].name or key
            named = old[key].versions_by_release, new[key].versions_by_release
            for release in sorted(named[0].keys() | named[1].keys()):
                versions = [version for side in named for version in side.get(release, side.get("", []))]
                is_sample = len(set(versions)) > (MOST_OF_PRODUCT if cpe_key_in(key) else MOST_OF_PACKAGE)
                probes = probes_of(key, versions[:: len(versions) // _SAMPLED_VERSIONS] if is_sample else versions)
                before = [old[key].findings_at(release, probe) for probe in probes]
                after = before if new is old else [new[key].findings_at(release, probe) for probe in probes]
                yield _Probed(key, name, release, probes, before, after, is_sample)

    @cached_property
    def _reported_before(self) -> list[list[dict[str, Reported]]]:
        return [[dict(found.reported(self._decisions)) for found in probed.before] for probed in self._probed]

    def effects(self, decisions: _Decisions, successors: Successors) -> Effects:
        """Returns the effects, given the decisions that are in force after the change."""
        changes: list[VersionChange] = []
        open_before: set[str] = set()
        open_after: set[str] = set()
        for probed, before in zip(self._probed, self._reported_before, strict=True):
            after = [dict(found.reported(decisions)) for found in probed.after]
            if after != before:
                by_probe = [transitions(old, new, successors) for old, new in zip(before, after, strict=True)]
                changes += () if probed.is_sample else _changes(probed, by_probe)
                # A flaw is not silenced if its findings stay open under another id.
                outcomes = [{flaw: step.after for flaw, step in by_flaw.items()} for by_flaw in by_probe]
                open_after.update(_open_flaws(probed.probes, outcomes))
            open_before.update(_open_flaws(probed.probes, before))
            open_after.update(_open_flaws(probed.probes, after))
        keys = {change.package_key for change in changes}
        notes = [_OF_PRODUCTS] * any(map(cpe_key_in, keys)) + [_OF_RPMS] * ("rpm" in map(key_type, keys))
        return Effects(
            tuple(changes),
            tuple(self._watch_changes(decisions, successors)),
            tuple(sorted(open_before - open_after)),
            (*notes, *self._watches.notes),
            tuple(dict.fromkeys(probed.package for probed in self._probed if probed.is_sample)),
        )

    def _watch_changes(self, decisions: _Decisions, successors: Successors) -> Iterator[ComponentChange]:
        before, after = self._watched_before, self._watched_after.reported(decisions)
        for component in sorted(before.keys() | after.keys()):
            for flaw, step in transitions(before.get(component, {}), after.get(component, {}), successors).items():
                yield ComponentChange(flaw, *step, *component)


def _open_flaws(probes: list[Probe], reported: list[dict[str, Reported]]) -> set[str]:
    """Returns the flaws that have an open finding. A version that cannot be ordered is a finding of nearly any flaw."""
    of_versions = (by_flaw for probe, by_flaw in zip(probes, reported, strict=True) if probe.span)
    return {flaw for by_flaw in of_versions for flaw, report in by_flaw.items() if report.is_open}


def _changes(probed: _Probed, by_probe: list[dict[str, Transition]]) -> Iterator[VersionChange]:
    """Yields the changes, with neighbouring probes joined into one span where they change in the same way."""
    for flaw in sorted({flaw for by_flaw in by_probe for flaw in by_flaw}):
        steps = [
            # A version that cannot be ordered has no neighbour, so its own text keeps it apart.
            ((by_flaw.get(flaw), probe.is_ordered or probe.version), probe.span)
            for probe, by_flaw in zip(probed.probes, by_probe, strict=True)
        ]
        for (transition, _), alike in groupby(steps, lambda step: step[0]):
            if transition:
                spans = [span for _, span in alike]
                joined = _joined(spans[0], spans[-1])
                was, becomes, moved_to = transition
                yield VersionChange(flaw, was, becomes, moved_to, probed.package, probed.key, probed.release, joined)


def _joined(first: VersionSpan | None, last: VersionSpan | None) -> VersionSpan | None:
    return VersionSpan(first.start, first.includes_start, last.end, last.includes_end) if first and last else None
