"""Defines what a gate is set to, and what it answers."""

from collections.abc import Iterable
from typing import Literal

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.severity import BANDS, band_of_word
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.model.text import shortened

EXPLOITED = "exploited"
THRESHOLDS = (*BANDS, EXPLOITED)


class GateRule(WritesEveryKey, frozen=True):
    # A band, `exploited`, or one of each. A finding that reaches either of them trips the gate.
    fail_on: tuple[str, ...]
    only_fixable: bool
    only_new: bool
    allow_unchecked: bool

    @property
    def band(self) -> str | None:
        return next((threshold for threshold in self.fail_on if threshold != EXPLOITED), None)

    @property
    def on_exploited(self) -> bool:
        return EXPLOITED in self.fail_on


class TrippingFinding(WritesEveryKey, frozen=True):
    purl: str
    advisory_id: str
    # `unrated` means that the finding trips the gate only because nobody has rated it.
    cause: Literal["exploited", "band", "unrated"]
    # With `only_new`: why the finding counts as new.
    new_because: str | None


class GateGap(WritesEveryKey, frozen=True):
    """Describes something that a match could not check, so that the lack of a finding proves nothing."""

    # A stable name for the gap, such as a feed's name. Unlike `message`, it holds no count that may change.
    subject: str
    message: str
    # The first few components that the gap concerns.
    examples: tuple[str, ...] = ()
    # True if `allow_unchecked` lets the gate pass in spite of the gap.
    can_be_allowed: bool = True


class GateResult(WritesEveryKey, frozen=True):
    passed: bool
    # 4 if a finding trips the gate, or else 3 if a gap fails it, or else 0.
    exit_status: Literal[0, 3, 4]
    rule: GateRule
    # The reasons why the gate did not pass, in words.
    causes: tuple[str, ...]
    # The findings that trip the gate, the most serious first.
    findings: tuple[TrippingFinding, ...]
    # The number of findings that trip the gate, and the number that trip it only because they have no rating.
    tripped: int
    unrated: int
    # The numbers of findings that reach the threshold, but that `only_fixable`, or else `only_new`, lets through.
    not_fixable: int
    not_new: int
    # The gaps that keep the gate from passing.
    gaps: tuple[GateGap, ...]


def gate_rule(
    fail_on: Iterable[str] = (), only_fixable: bool = False, only_new: bool = False, allow_unchecked: bool = False
) -> GateRule | None:
    """Checks a gate's options, and returns None if none is given.

    One text may hold several thresholds, as in `high,exploited`. Of several bands, the lowest counts.
    """
    words = [word.strip().lower() for text in fail_on for word in text.split(",")]
    if wrong := [word for word in words if word != EXPLOITED and not band_of_word(word)]:
        raise UsageError(f"--fail-on takes one of {', '.join(THRESHOLDS)}, not {shortened(wrong[0], 40)!r}")
    if not words:
        options = {"--only-fixable": only_fixable, "--only-new": only_new, "--allow-unchecked": allow_unchecked}
        if given := [name for name, is_given in options.items() if is_given]:
            raise UsageError(f"{given[0]} changes a gate, and there is no gate without a threshold; add --fail-on")
        return None
    bands = sorted(filter(None, map(band_of_word, words)), key=BANDS.index)
    return GateRule((*bands[:1], *[EXPLOITED] * (EXPLOITED in words)), only_fixable, only_new, allow_unchecked)
