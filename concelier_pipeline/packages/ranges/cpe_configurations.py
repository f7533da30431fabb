"""Tells whether a CPE meets one of NVD's `configurations`, or of CVE 5's `cpeApplicability`."""

from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase

from concelier_pipeline.model.interval import Interval
from concelier_pipeline.model.observation import Configuration, CpeMatch, CpeNode
from concelier_pipeline.model.text import shortened
from concelier_pipeline.packages.identity.cpes import ANY, NA, Cpe, parse_cpe
from concelier_pipeline.packages.ranges.interval_spans import span_of
from concelier_pipeline.packages.ranges.timeline import (
    AFFECTED,
    AT,
    UNAFFECTED,
    Says,
    VersionState,
    everywhere,
    first_holding,
    unknown,
)
from concelier_pipeline.packages.versions.cpe_versions import apart, is_same_update, joined, split_update, version_order
from concelier_pipeline.packages.versions.schemes import CPE_SCHEME, sort_key, unorderable_reason

# A condition holds (AFFECTED), fails (UNAFFECTED) or is unknown. In their order, AND is `min` and OR is `max`.
_HOLDS, _FAILS = AFFECTED, UNAFFECTED
NO_VERSION = unknown("the CPE has no version")
_UNREADABLE = unknown("the source names the product, but its versions cannot be read")

# Takes a `Cpe.key`, and returns the CPEs of that product among the other software that is known to be present.
Surroundings = Callable[[str], Sequence[Cpe]]


def _truth(holds: bool) -> VersionState:
    return _HOLDS if holds else _FAILS


def _within(version: str, interval: Interval) -> VersionState:
    if (key := sort_key(CPE_SCHEME, version)) is None:
        return unknown(unorderable_reason(version))
    span = span_of(CPE_SCHEME, interval, _HOLDS)
    return first_holding([span, everywhere(_FAILS)] if span else [everywhere(_FAILS)], (key, AT))


def _is_same_version(version: str, wanted: str) -> bool:
    """Tells whether two versions are the same. `1.2` equals `1.2.0`, and a word such as `trunk` equals only itself."""
    return version == wanted or (version_order(version) is not None and version_order(version) == version_order(wanted))


def _attribute(name: str, wanted: str, given: str) -> VersionState:
    # People leave `*` for the update of a plain release, which NVD writes as `-`.
    if wanted == ANY or (wanted == NA and given == ANY):
        return _HOLDS
    if given == ANY:
        return unknown(f"it holds only where the CPE's {name} is {shortened(wanted, 80)}")
    if name == "update" and is_same_update(wanted, given):
        return _HOLDS
    return _truth(wanted == given or (given != NA and fnmatchcase(given, wanted.replace("[", "[[]"))))


def attributes_fit(wanted: Cpe, given: Cpe) -> VersionState:
    return min(map(_attribute, Cpe._fields[4:], wanted[4:], given[4:]))


def _without_versions(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
    """Evaluates a match whose version is NA.

    NA normally equals only NA. But for a platform, as in `microsoft:windows:-`, NVD often uses NA to mean any version.
    """
    if given.version in (ANY, NA):
        return NO_VERSION if given.version == ANY and match.vulnerable else _HOLDS
    return _FAILS if match.vulnerable else unknown(f"the source names no version of {wanted.vendor}:{wanted.product}")


def _fits(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
    """Evaluates a match against both spellings of the given CPE's update, and returns the better fit.

    NVD and its users write an update either in the version (`8.5p1`) or in its own field (`8.5:p1`).
    """
    together, split = joined(given), apart(given)
    # Against a bound such as `11.2-h3`, the version 11.2 without its update would tell nothing.
    bounds = (version for version, update in map(split_update, match.bounds.values()) if update)
    needs_update = version_order(split.version) in map(version_order, bounds)
    spellings = {together} if needs_update and together != split else {together, split}
    return max(_fits_as_written(match, wanted, spelling) for spelling in spellings)


def _fits_as_written(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
    return min(_version_fits(match, wanted, given), attributes_fit(wanted, given))


def _version_fits(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
    if wanted.has_wildcard_version:
        return _attribute("version", wanted.version, given.version)
    if not match.interval and wanted.version in (ANY, NA):
        return _HOLDS if wanted.version == ANY else _without_versions(match, wanted, given)
    if given.version in (ANY, NA):
        return NO_VERSION
    if match.interval:
        return _within(given.version, match.interval)
    return _truth(_is_same_version(given.version, wanted.version))


def _is_present(match: CpeMatch, surroundings: Surroundings) -> VersionState:
    """Evaluates whether the product that a match names is present among the given CPEs.

    A list of components may leave out its platform, so a product that is not listed is unknown, and not absent.
    """
    if not (wanted := parse_cpe(match.criteria)):
        return _UNREADABLE
    absent = unknown(f"it holds only together with {wanted.vendor}:{wanted.product}, which is not among the CPEs given")
    return max((_fits(match, wanted, given) for given in surroundings(wanted.key)), default=absent)


def _negated(state: VersionState) -> VersionState:
    return state if state.says == Says.UNKNOWN else _truth(state == _FAILS)


def _node_holds(node: CpeNode, surroundings: Surroundings) -> VersionState:
    states = [_is_present(match, surroundings) for match in node.matches] or [_UNREADABLE]
    state = min(states) if node.needs_all else max(states)
    return _negated(state) if node.negate else state


def configuration_states(
    configuration: Configuration, asked: Cpe, surroundings: Surroundings
) -> Iterator[tuple[VersionState, set[str]]]:
    """Yields a verdict, and the fixed versions, for each node that calls the product vulnerable.

    Other products in the same node are other ways to be affected, and play no part.
    """
    for node in configuration.nodes:
        named = ((match, parse_cpe(match.criteria)) for match in node.matches if match.vulnerable and not node.negate)
        own = [(match, wanted) for match, wanted in named if wanted and wanted.key == asked.key]
        if not own:
            continue
        states = [max(_fits(match, wanted, asked) for match, wanted in own)]
        if node.needs_all:
            states.append(_node_holds(node, surroundings))
        if configuration.needs_all:
            states += [_node_holds(other, surroundings) for other in configuration.nodes if other is not node]
        of_edition = (match for match, wanted in own if attributes_fit(wanted._replace(update=ANY), asked) != _FAILS)
        fixes = {fix for match in of_edition if match.interval and (fix := match.interval.fix)}
        yield _negated(min(states)) if configuration.negate else min(states), fixes
