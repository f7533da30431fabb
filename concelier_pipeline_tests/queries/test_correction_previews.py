"""A preview lists every change that a correction or its withdrawal makes to a match, and no other."""

import random
from collections import Counter

import pytest

from concelier_pipeline import Advisories
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.queries.corrections.subject import purl_to_correct
from concelier_pipeline_tests.support.random_flaws import BOUNDS, assert_previewed, matched, random_entry, random_flaw
from concelier_pipeline_tests.support.records import osv


def random_range(rng):
    bounds, starts_inside = sorted(rng.sample(BOUNDS, rng.randint(1, 3))), rng.randint(0, 1)
    signs = [[">=", ">=", ">"], ["<", "<", "<="]]
    return "|".join(rng.choice(signs[(number + starts_inside) % 2]) + bound for number, bound in enumerate(bounds))


@pytest.mark.parametrize("seed", [2])
def test_a_correction_or_its_withdrawal_changes_exactly_what_its_preview_lists(embedded, seed):
    rng = random.Random(seed)
    flaws = [random_flaw(rng, number) for number in range(1, 13)]
    embedded.run(*(record for flaw in flaws for record in flaw.records))
    advisories, corrected, changed, kinds = Advisories(), {}, 0, Counter()
    for flaw in flaws[::2]:
        for conflict in embedded.show(flaw.advisory_id)["conflicts"]:
            source = next(
                c["source"] for c in embedded.show(flaw.advisory_id)["claims"] if c["reason"] == conflict["reason"]
            )
            advisories.decide(flaw.advisory_id, conflict["reason"], prefer=source, why="Before any correction.")
    for step in range(3):
        changes, before = [], matched(embedded, flaws)
        for flaw in flaws:
            earlier = corrected.pop(flaw.advisory_id, None)
            place = earlier if earlier and rng.random() < 0.7 else rng.choice(flaw.places[:-1])
            kind = rng.choice(["range", "range", "not_affected", *["withdraw"] * 2 * (place == earlier)])
            request = {"why": f"Step {step}.", kind: random_range(rng) if kind == "range" else True}
            purl = purl_to_correct(place.package, place.release)
            try:
                preview = advisories.correct(flaw.advisory_id, purl, dry_run=True, **request)
            except UsageError:
                # No source names the package, so there is nothing to clear.
                assert kind == "not_affected"
                continue
            advisories.correct(flaw.advisory_id, purl, seen=preview["seen"], **request)
            corrected |= {} if kind == "withdraw" else {flaw.advisory_id: place}
            changes += preview["effects"]["versions"]
            if preview["effects"]["versions"]:
                kinds.update([kind, *(made["state"] for made in preview["replaces"])])
        changed += assert_previewed(changes, flaws, before, matched(embedded, flaws))
        # New claims reopen some of the corrections before the next step.
        reopening = rng.sample(sorted(corrected.items()), 4)
        embedded.run(
            *(osv(f"NEW-{step}{flaw}", flaw, affected=[random_entry(rng, place)]) for flaw, place in reopening)
        )
    assert changed > 100
    assert set(kinds) == {"range", "not_affected", "withdraw", "standing", "reopened"}
