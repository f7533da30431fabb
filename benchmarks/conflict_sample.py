"""Draws a seeded sample of the queue of conflicts, and prints all that is needed to label each conflict.

    CONCELIER_HOME=HOME python benchmarks/conflict_sample.py --first 300 --size 50 --seed 1 --odd

The order is that of a tenant without watches. Without `--reason`, each flaw stands for its gravest conflict. The rules
are tuned only on flaws for which the first byte of the SHA-256 of the id, in upper case, is even. `--odd` leaves those
flaws out. docs/explanation/conflicts.md defines the labels.
"""

import argparse
import hashlib
import random
from collections.abc import Iterator

from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import REASONS
from concelier_pipeline.queries.flaw import Flaw, flaw_of
from concelier_pipeline.queries.range_text import entry_text
from concelier_pipeline.queries.search.filters import Search
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.queries.sides import disputed_pairings, sides_of, span_sides
from concelier_pipeline.settings import DEFAULT_TENANT, load_settings
from concelier_pipeline.store.opening import open_store

MOST_LISTED, LONGEST_DESCRIPTION = 12, 1500


def is_odd(advisory_id: str) -> bool:
    return hashlib.sha256(advisory_id.upper().encode()).digest()[0] % 2 == 1


def record_lines(member: ScopedMember, printed: set[str]) -> Iterator[str]:
    record = member.observation
    yield f"  {record.source} {record.advisory_id} ({record.status})"
    for entry in member.specific.affected:
        notes = [f"last known affected {entry.last_known_affected}"] * bool(entry.last_known_affected)
        notes += [f"other versions are {entry.default_status}"] * (entry.default_status != "unaffected")
        if entry.intervals and entry.versions:
            notes.append(f"also lists {len(entry.versions)} versions")
        yield f"    range: {entry_text(entry, None if entry.intervals else MOST_LISTED)}" + "".join(
            f" [{note}]" for note in notes
        )
    for rating in member.specific.severities:
        yield f"    rating: {rating.label or rating.score} {rating.vector or ''} {rating.scorer}"
    text = " ".join((member.description or record.title or "").split())
    if text in printed:
        yield "    description: as above"
    elif text:
        printed.add(text)
        yield f"    description: {text[:LONGEST_DESCRIPTION]}{'…' * (len(text) > LONGEST_DESCRIPTION)}"


def conflict_lines(flaw: Flaw, reason: str | None) -> Iterator[str]:
    linkset = flaw.linkset
    consequence = next(found for found in linkset.consequences if reason in (None, found.reason))
    yield f"{consequence.reason}: {consequence.in_words}"
    for side in sides_of(linkset, consequence.reason):
        yield f"  claim: {', '.join(side.values)} | {side.who}"
    for span in flaw.views[consequence.reason].spans:
        yield "  span: {} | affected: {}; not affected: {}".format(span.in_words, *span_sides(span))
    yield from (f"  pairing: {line}" for line in disputed_pairings(linkset, consequence.reason))
    claimants = {claim.observation_id for claim in linkset.claims if claim.reason == consequence.reason}
    printed: set[str] = set()
    for member in flaw.members:
        if member.observation_id in claimants:
            yield from record_lines(member, printed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--reason", choices=REASONS)
    parser.add_argument("--first", type=int, help="Draw from only this many flaws at the head of the queue.")
    parser.add_argument("--size", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--odd", action="store_true", help="Draw only from the half that no rule was tuned on.")
    parser.add_argument("--tenant", default=DEFAULT_TENANT)
    given = parser.parse_args()
    with open_store(load_settings(), given.tenant) as store, store.snapshot():
        found = search(store, Search(conflict=[given.reason or "any"], decision="open"), paged=False)
        queue = enumerate(found.keys[: given.first], 1)
        eligible = [(place, key) for place, key in queue if is_odd(key) or not given.odd]
        sample = sorted(random.Random(given.seed).sample(eligible, min(given.size, len(eligible))))
        print(f"{len(sample)} of {len(eligible)} eligible, in a queue of {found.total}; seed {given.seed}")
        for number, (place, key) in enumerate(sample, 1):
            flaw = flaw_of(found.catalog, found.catalog.rows([key])[key])
            print(f"\n## {number}. {flaw.linkset.advisory_id} (place {place}): {flaw.linkset.title or ''}")
            print(*conflict_lines(flaw, given.reason), sep="\n")


if __name__ == "__main__":
    main()
