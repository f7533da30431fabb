"""What one record says of a product that is asked about by its CPE."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import NamedTuple

from concelier_pipeline.model.observation import Configuration, CpeMatch, CpeNode, Statements
from concelier_pipeline.packages.cpes import ANY, NA, Cpe, parse_cpe
from concelier_pipeline.packages.products import Interval, interval_of, listed_products
from concelier_pipeline.packages.timeline import AFFECTED, UNAFFECTED, Says, VersionState, unknown

# A condition holds (AFFECTED), fails (UNAFFECTED) or is unknown. They are ordered so that AND is `min` and OR is `max`.
_HOLDS, _FAILS = AFFECTED, UNAFFECTED
_NO_VERSION = unknown("the CPE has no version")
_UNREADABLE = unknown("the source names the product, but its versions cannot be read")
_PRERELEASES = ("dev", "snapshot", "alpha", "beta", "milestone", "pre", "preview", "rc")
_SHORT_PRERELEASES = {"a": "alpha", "b": "beta", "m": "milestone", "cr": "rc"}
_PLAIN_RELEASE = ("final", "ga", "release")
_BEFORE_RELEASE, _RELEASE, _AFTER_RELEASE, _NUMBER = range(4)

# By `Cpe.key`, all else that is known to be there.
Surroundings = Mapping[str, Sequence[Cpe]]
_Order = tuple[tuple[int, int, str], ...]


class CpeJudgement(NamedTuple):
    state: VersionState
    fixed: set[str]


@lru_cache(maxsize=1 << 14)
def version_order(version: str) -> _Order | None:
    """CPE defines no order. This one has 1.0rc1 < 1.0 = 1.0.0 < 1.0a < 1.0p1 < 1.0.1."""
    parts = re.findall(r"[0-9]{1,30}|[a-z]+", version.lower().removeprefix("v"))
    if not parts or not parts[0].isdigit():
        return None
    order: list[tuple[int, int, str]] = []
    for part, following in zip([*parts, ""], [*parts[1:], "", ""], strict=True):
        if part.isdigit():
            order.append((_NUMBER, int(part), ""))
        elif part not in _PLAIN_RELEASE:
            while order and order[-1] == (_NUMBER, 0, ""):
                order.pop()
            # OpenSSL's 1.0.2b comes after 1.0.2, and Python's 3.9.0b1 before 3.9.0.
            word = _SHORT_PRERELEASES.get(part, part) if following.isdigit() else part
            if word in _PRERELEASES:
                order.append((_BEFORE_RELEASE, _PRERELEASES.index(word), ""))
            else:
                order.append((_AFTER_RELEASE if word else _RELEASE, 0, word))
    return tuple(order)


def _truth(holds: bool) -> VersionState:
    return _HOLDS if holds else _FAILS


def _within(version: str, interval: Interval) -> VersionState:
    start, end, includes_start, includes_end = interval
    if not (start or end):
        return _HOLDS
    if version in (ANY, NA):
        return _NO_VERSION if version == ANY else _FAILS
    if start == end and (version == start or not (version_order(version) and version_order(start or ""))):
        return _truth(version == start and includes_start and includes_end)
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
    return _truth(wanted == given or (given != NA and fnmatchcase(given, wanted.replace("[", "[[]"))))


def _attributes(wanted: Cpe, given: Cpe) -> VersionState:
    return min(map(_attribute, Cpe._fields[4:], wanted[4:], given[4:]))


def _without_versions(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
    """NA equals only NA. But of a platform, as in `microsoft:windows:-`, NVD often means any version by it."""
    if given.version in (ANY, NA):
        return _NO_VERSION if given.version == ANY and match.vulnerable else _HOLDS
    return _FAILS if match.vulnerable else unknown(f"the source names no version of {wanted.vendor}:{wanted.product}")


def _fits(match: CpeMatch, wanted: Cpe, given: Cpe) -> VersionState:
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
        fixes = {
            match.bounds.get("versionEndExcluding") for match, wanted in own if _attributes(wanted, asked) != _FAILS
        }
        yield CpeJudgement(_negated(min(states)) if configuration.negate else min(states), set(filter(None, fixes)))


def _of_listed_products(statements: Statements, asked: Cpe) -> Iterator[CpeJudgement]:
    """CVE 5 also lets a product carry CPEs beside its plain versions."""
    for product in listed_products(statements):
        for wanted in (cpe for cpe in product.cpes if cpe.key == asked.key):
            intervals = product.intervals or ()
            state = max((_within(asked.version, interval) for interval in intervals), default=_FAILS)
            if product.intervals is None:
                is_other_version = wanted.version not in (ANY, NA) and asked.version not in (ANY, wanted.version)
                state = _FAILS if is_other_version else _UNREADABLE
            fixes = {interval.end for interval in intervals if interval.end and not interval.includes_end}
            yield CpeJudgement(min(state, _attributes(wanted, asked)), fixes)


def judge_cpe(statements: Statements, asked: Cpe, surroundings: Surroundings) -> CpeJudgement | None:
    """None if the record does not blame this product at any version. Its configurations are the more exact."""
    around = {**surroundings, asked.key: [asked]}
    found = [one for stated in statements.configurations for one in _of_configuration(stated, asked, around)]
    found = found or list(_of_listed_products(statements, asked))
    return CpeJudgement(max(one.state for one in found), set().union(*(one.fixed for one in found))) if found else None


def in_cpe_order(versions: Iterable[str], above: str | None = None) -> list[str]:
    """Without those that have no place in the order."""
    least = version_order(above or "") or ()
    orders = {version: order for version in sorted(versions) if (order := version_order(version)) and order > least}
    return sorted(orders, key=orders.__getitem__)
