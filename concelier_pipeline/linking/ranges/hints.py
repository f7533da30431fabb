"""Finds the sentence in which a record's description contradicts the record's own range.

Descriptions are free text, so a sentence is quoted only if the other side of the conflict agrees with it.
"""

import re
from collections.abc import Iterator, Sequence

from concelier_pipeline.linking.ranges.disputed_versions import release_after
from concelier_pipeline.linking.ranges.sides import ClaimedRanges, range_sides
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import Claim
from concelier_pipeline.model.shapes import WritesEveryKey
from concelier_pipeline.packages.ranges.statements import fixed_versions, timeline_of
from concelier_pipeline.packages.ranges.timeline import AFFECTED, AT, BELOW, PAST_FIX, UNAFFECTED
from concelier_pipeline.packages.versions.schemes import SortKey, scheme_of, sort_key

_MOST_READ, _LONGEST_QUOTE = 20_000, 400
_VERSION = r"[`'\"]?v?([0-9]{1,9}(?:\.[0-9]{1,9}){1,5}(?:[.-]?(?:a|b|rc|alpha|beta|dev|post)[.-]?[0-9]{0,9})?)"
_VERSION += r"(?![\w+-]|\.\w)[`'\"]?"
_NOUN = r"(?:(?:the )?(?:versions?|releases?) )?"
_AS_FIX = re.compile(
    rf"\b(?:before|prior to|earlier than|(?:fixed|patched|addressed|resolved) (?:in|with)|upgrade to) {_NOUN}{_VERSION}"
    r"(?!,? \(?(?:inclusive|included|including))",
    re.IGNORECASE,
)
_AS_AFFECTED = re.compile(
    rf"(?:\b(?:through|up to,? and including,?) |<= ?){_NOUN}{_VERSION}"
    rf"|(?<![\w.]){_VERSION},? (?:and|or) (?:earlier|before|prior|below|older)\b(?! to)",
    re.IGNORECASE,
)
# Such a sentence may be about another flaw's fix, may list only further versions, or may deny what it names.
_DOUBTFUL = re.compile(
    r"\b(?:additional|incomplete|insufficient(?:ly)? fix|partial(?:ly)?|CVE-[0-9]"
    r"|not (?:\w+ )?(?:fixed|patched|affected))",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+(?=[A-Z])|\n\s*\n|\n(?=\s*[-*#])")


class Hint(WritesEveryKey, frozen=True):
    """Quotes a sentence of a record's description that contradicts the record's range of a disputed package."""

    source: str
    advisory_id: str
    package: str
    # The version that the sentence names, and what the record's range says of it or of the versions just before it.
    version: str
    contradiction: str
    sentence: str

    @property
    def in_words(self) -> str:
        return f'{self.source} {self.advisory_id} {self.contradiction}, but its description says: "{self.sentence}"'


def hints_of(claims: Sequence[Claim], members: Sequence[ScopedMember]) -> list[Hint]:
    """Returns at most one hint for each record."""
    found: dict[str, Hint] = {}
    for sides in range_sides(claims, members):
        for records, rivals in ((sides.affected, sides.unaffected), (sides.unaffected, sides.affected)):
            for record in (record for record in records if record.claim.observation_id not in found):
                others = [rival for rival in rivals if rival.claim.source != record.claim.source]
                if hint := next(_hints(scheme_of(sides.key), record, others), None):
                    found[record.claim.observation_id] = hint
    return list(found.values())


class _Range:
    def __init__(self, scheme: str, record: ClaimedRanges) -> None:
        self._timeline = timeline_of(scheme, record.entries)
        self.fixes = [key for fix in fixed_versions(record.entries) if (key := sort_key(scheme, fix)) is not None]

    def affects(self, version: SortKey, side: int = AT) -> bool:
        return self._timeline.at(version, side) == AFFECTED

    def clears(self, version: SortKey, side: int = AT) -> bool:
        return self._timeline.at(version, side) in (UNAFFECTED, PAST_FIX)


def _hints(scheme: str, record: ClaimedRanges, rivals: list[ClaimedRanges]) -> Iterator[Hint]:
    claim, text = record.claim, (record.member.description or "")[:_MOST_READ]
    own, others = _Range(scheme, record), [_Range(scheme, rival) for rival in rivals]
    sentences = [" ".join(sentence.split()) for sentence in _SENTENCE_END.split(text)]
    stated_fixes = [key for sentence in sentences for _, key, _ in _named(scheme, _AS_FIX, sentence)]
    package = claim.disputed_version.package if claim.disputed_version else ""

    def hint(version: str, contradiction: str, sentence: str, place: int) -> Hint:
        return Hint(claim.source, claim.advisory_id, package, version, contradiction, _quote(sentence, place))

    for sentence in (sentence for sentence in sentences if not _DOUBTFUL.search(sentence)):
        for version, key, place in _named(scheme, _AS_FIX, sentence):
            agreeing = [other for other in others if key in other.fixes and other.clears(key)]
            # If the description also names the record's own fix, the two fixes are of two branches or two packages.
            later = min((fix for fix in own.fixes if fix > key), default=None)
            earlier = max((fix for fix in own.fixes if fix <= key), default=None)
            if agreeing and own.affects(key) and later not in stated_fixes:
                yield hint(version, f"calls {version} affected", sentence, place)
            elif (
                earlier is not None
                and earlier not in stated_fixes
                and own.clears(key, BELOW)
                and any(other.affects(earlier) and other.affects(key, BELOW) for other in agreeing)
                and not _is_prerelease_of(scheme, record, version)
            ):
                yield hint(version, f"ends its range earlier than {version}", sentence, place)
        for version, key, place in _named(scheme, _AS_AFFECTED, sentence):
            if own.clears(key) and key not in stated_fixes and any(other.affects(key) for other in others):
                yield hint(version, f"calls {version} not affected", sentence, place)


def _named(scheme: str, pattern: re.Pattern[str], sentence: str) -> Iterator[tuple[str, SortKey, int]]:
    """Yields each version that the pattern finds, with its sort key and its place in the sentence."""
    for found in pattern.finditer(sentence):
        version = next(filter(None, found.groups()))
        if (key := sort_key(scheme, version)) is not None:
            yield version, key, found.start()


def _is_prerelease_of(scheme: str, record: ClaimedRanges, version: str) -> bool:
    """Tells whether the record's fix is a pre-release of the version. `2.0rc1` does not contradict "before 2.0"."""
    key = sort_key(scheme, version)
    return any(release_after(scheme, fix) == key for fix in fixed_versions(record.entries))


def _quote(sentence: str, place: int) -> str:
    """Returns the sentence. Of a very long one, it returns the part around `place`, and marks each cut."""
    start = max(min(place - _LONGEST_QUOTE // 2, len(sentence) - _LONGEST_QUOTE), 0)
    end = start + _LONGEST_QUOTE
    return "…" * (start > 0) + sentence[start:end] + "…" * (end < len(sentence))
