"""What one record says of a product that is asked about by its CPE."""

from collections import ChainMap
from collections.abc import Iterator, MutableMapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from concelier_pipeline.model.observation import Configuration, CpeMatch, CpeNode, Statements
from concelier_pipeline.packages.cpe_versions import apart, is_same_update, joined, split_update, version_order
from concelier_pipeline.packages.cpes import ANY, NA, Cpe, parse_cpe
from concelier_pipeline.packages.products import Interval, interval_of, listed_products
from concelier_pipeline.packages.timeline import AFFECTED, UNAFFECTED, Says, VersionState, unknown

# A condition holds (AFFECTED), fails (UNAFFECTED) or is unknown. They are ordered so that AND is `min` and OR is `max`.
_HOLDS, _FAILS = AFFECTED, UNAFFECTED
_NO_VERSION = unknown("the CPE has no version")
_UNREADABLE = unknown("the source names the product, but its versions cannot be read")

# By `Cpe.key`, all else that is known to be there.
Surroundings = MutableMapping[str, list[Cpe]]


class CpeJudgement(NamedTuple):
    state: VersionState
    fixed: set[str]


def _truth(holds: bool) -> VersionState:
    return _HOLDS if holds else _FAILS


def _is_above(one: str, other: str) -> bool:
    ours, theirs = version_order(one), version_order(other)
    return bool(ours and theirs and ours > theirs)


def _within(version: str, interval: Interval) -> VersionState:
    start, end, includes_start, includes_end = interval
    if not (start or end):
        return _HOLDS
    if version in (ANY, NA):
        return _NO_VERSION
    if start == end and (version == start or not (version_order(version) and version_order(start or ""))):
        return _truth(version == start and includes_start and includes_end)
    # "From 2.3, below 2.3b4" means 2.3's earlier pre-releases.
    if start and end and _is_above(start, end) and version_order(split_update(end)[0]) == version_order(start):
        start, includes_start = f"{start}dev", True
    if start and end and _is_above(start, end) and not _is_above(version, start):
        return unknown(f"the source's range starts at {start[:80]}, above its end {end[:80]}")
    asked, states = version_order(version), []
    for bound, inclusive, is_start in ((start, includes_start, True), (end, includes_end, False)):
        if bound and (asked is None or (limit := version_order(bound)) is None):
            states.append(unknown(f"the versions {version[:80]!r} and {bound[:80]!r} cannot be ordered"))
        elif bound and asked and limit:
            states.append(_truth(inclusive if asked == limit else (asked > limit) == is_start))
    return min(states)


def _attribute(name: str, wanted: str, given: str) -> VersionState:
    # People leave `*` for the update of a plain release, which NVD writes as `-`.
    if wanted == ANY or (wanted == NA and given == ANY):
        return _HOLDS
    if given == ANY:
        return unknown(f"it holds only where the CPE's {name} is {wanted[:80]}")
    if name == "update" and is_same_update(wanted, given):
        return _HOLDS
    return _truth(wanted == given or (given != NA and fnmatchcase(given, wanted.replace("[", "[[]"))))


def _attributes(wanted: Cpe, given: Cpe) -> VersionState:
    return min(map(_attribute, Cpe._fields[4:], wanted[4:], given[4:]))


def _without_versions(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
    """NA equals only NA. But of a platform, as in `microsoft:windows:-`, NVD often means any version by it."""
    if given.version in (ANY, NA):
        return _NO_VERSION if given.version == ANY and match.vulnerable else _HOLDS
    return _FAILS if match.vulnerable else unknown(f"the source names no version of {wanted.vendor}:{wanted.product}")


def _fits(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
    """NVD and its users write an update both ways, so either spelling may fit."""
    together, split = joined(given), apart(given)
    # Against a bound such as `11.2-h3`, the version 11.2 without its update would tell nothing.
    bounds = (version for version, update in map(split_update, match.bounds.values()) if update)
    needs_update = version_order(split.version) in map(version_order, bounds)
    spellings = {together} if needs_update and together != split else {together, split}
    return max(_fits_as_written(match, wanted, spelling) for spelling in spellings)


def _fits_as_written(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
    if (interval := interval_of(wanted, match)) is None:
        version = _without_versions(match, wanted, given)
    elif wanted.version != ANY and {"*", "?"} & set(wanted.version):
        version = _attribute("version", wanted.version, given.version)
    else:
        version = _within(given.version, interval)
    return min(version, _attributes(wanted, given))


def _is_present(match: CpeMatch, surroundings: Surroundings) -> VersionState:
    """A list of components may leave its platform out, so what it does not name may still be there."""
    if not (wanted := parse_cpe(match.criteria)):
        return _UNREADABLE
    absent = unknown(f"it holds only together with {wanted.vendor}:{wanted.product}, which is not among the CPEs given")
    return max((_fits(match, wanted, given) for given in surroundings.get(wanted.key, ())), default=absent)


def _negated(state: VersionState) -> VersionState:
    return state if state.says == Says.UNKNOWN else _truth(state == _FAILS)


def _node_holds(node: CpeNode, surroundings: Surroundings) -> VersionState:
    states = [_is_present(match, surroundings) for match in node.matches] or [_UNREADABLE]
    state = min(states) if node.needs_all else max(states)
    return _negated(state) if node.negate else state


def _of_configuration(configuration: Configuration, asked: Cpe, surroundings: Surroundings) -> Iterator[CpeJudgement]:
    """One for each node that blames the product. Other products in the node are other ways to be affected."""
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
        of_edition = (match for match, wanted in own if _attributes(wanted._replace(update=ANY), asked) != _FAILS)
        fixes = {match.bounds.get("versionEndExcluding") for match in of_edition}
        yield CpeJudgement(_negated(min(states)) if configuration.negate else min(states), set(filter(None, fixes)))


def _of_listed_products(statements: Statements, asked: Cpe) -> Iterator[CpeJudgement]:
    """CVE 5 also lets a product carry CPEs beside its plain versions."""
    for product in listed_products(statements):
        for wanted in (cpe for cpe in product.cpes if cpe.key == asked.key):
            intervals = product.intervals or ()
            # The version in such a CPE is often only where the range starts, so it clears no other.
            otherwise = _UNREADABLE if product.intervals is None else _FAILS
            state = max((_within(joined(asked).version, interval) for interval in intervals), default=otherwise)
            fixes = {interval.end for interval in intervals if interval.end and not interval.includes_end}
            yield CpeJudgement(min(state, _attributes(wanted._replace(update=ANY), asked)), fixes)


def judge_cpe(statements: Statements, asked: Cpe, surroundings: Surroundings) -> CpeJudgement | None:
    """None if the record does not blame this product at any version. Its configurations are the more exact."""
    around = ChainMap({asked.key: [asked]}, surroundings)
    found = [one for stated in statements.configurations for one in _of_configuration(stated, asked, around)]
    found = found or list(_of_listed_products(statements, asked))
    return CpeJudgement(max(one.state for one in found), set().union(*(one.fixed for one in found))) if found else None
