"""Pairs the findings of one version before a change with its findings after the change."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from concelier_pipeline.queries.effects.report import NO_FINDING, Reported

# By a flaw's id, the ids of the flaws that take over some of its records.
Successors = Mapping[str, Sequence[str]]


class Transition(NamedTuple):
    before: Reported
    after: Reported
    moved_to: str | None = None


def transitions(
    before: Mapping[str, Reported], after: Mapping[str, Reported], successors: Successors
) -> dict[str, Transition]:
    """Returns, by flaw, how each finding that changes does so.

    A finding moves if its flaw no longer has it, and a flaw that took over its records does. The move is then the only
    transition: the finding neither closes under the first id nor opens under the second.
    """
    found = {
        flaw: Transition(old, new)
        for flaw in sorted(before.keys() | after.keys())
        if (old := before.get(flaw, NO_FINDING)) != (new := after.get(flaw, NO_FINDING))
    }
    for flaw in before.keys() - after.keys():
        if takers := [name for name in successors.get(flaw, ()) if name in after]:
            taker = max(takers, key=lambda name: after[name].is_open)
            found[flaw] = Transition(before[flaw], after[taker], taker)
            if taker not in before:
                found.pop(taker, None)
    return found
