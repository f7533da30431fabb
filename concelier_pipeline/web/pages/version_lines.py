"""For each package, what each source says along its line of versions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.ranges.pairing import Paired, pairs_of
from concelier_pipeline.linking.ranges.products import Product, products_of
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.linkset import Linkset
from concelier_pipeline.model.observation import Affected
from concelier_pipeline.packages.ranges.interval_spans import bound_key
from concelier_pipeline.packages.ranges.statements import by_package, spelled_versions, timeline_of
from concelier_pipeline.packages.ranges.timeline import (
    AFTER,
    AT,
    PAST_FIX,
    SILENT,
    Cut,
    Says,
    Span,
    Timeline,
    VersionState,
    cut_up,
)
from concelier_pipeline.packages.versions.orders import CPE_SCHEME, scheme_of, sort_key

MOST_DRAWN = 12
# A line with more pieces than this cannot be read. Its ranges are then given in words.
_MOST_PIECES = 24
_FEW_VERSIONS = 4
_WORDS = {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected", Says.UNKNOWN: "unknown", Says.NOTHING: "silent"}


class SourceLine(NamedTuple):
    source: str
    # The record's id or, for a product that is paired with the package, its name.
    name: str
    line: Timeline
    versions: list[str]
    is_product: bool = False


class Piece(NamedTuple):
    # Where it starts, as in `1.2` or `> 1.4`. Empty for the first.
    label: str
    disputed: bool


class Drawing(NamedTuple):
    package: str
    release: str
    pieces: list[Piece]
    # Each speaker, with its word for each piece.
    rows: list[tuple[SourceLine, list[str]]]

    @property
    def disputed(self) -> bool:
        return any(piece.disputed for piece in self.pieces)


class Lines(NamedTuple):
    drawings: list[Drawing]
    # What is not drawn, by record.
    others: list[tuple[ScopedMember, list[Affected]]]


def version_lines(linkset: Linkset, members: Sequence[ScopedMember]) -> Lines:
    """The disputed packages first, then those that most records name."""
    packages: dict[tuple[str, str], list[tuple[ScopedMember, list[Affected]]]] = defaultdict(list)
    for member in members:
        for package, entries in by_package(member.counted.affected).items():
            packages[package].append((member, entries))
    witnesses = defaultdict(list)
    for version in filter(None, (claim.disputed_version for claim in linkset.claims)):
        witnesses[version.package, version.release].append(version.version)
    names = {
        package: min(entry.purl or entry.package or package[0] for _, entries in named for entry in entries)
        for package, named in packages.items()
    }
    pairs = pairs_of(members) if linkset.pairings else []
    drawings: list[Drawing] = []
    drawn = set()
    for key, release in sorted(packages, key=lambda one: ((names[one], one[1]) not in witnesses, -len(packages[one]))):
        if len(drawings) == MOST_DRAWN:
            break
        disputed = witnesses.get((names[key, release], release), [])
        speakers = [_of_package(key, member, entries) for member, entries in packages[key, release]]
        paired = (pair for pair in pairs if (pair.package_key, "") == (key, release))
        speakers += filter(None, (_of_product(scheme_of(key), pair.member, pair.product, disputed) for pair in paired))
        if drawing := _drawing(scheme_of(key), names[key, release], release, speakers, disputed):
            drawings.append(drawing)
            drawn.add((key, release))
    drawings += islice(_of_lone_products(members, pairs), MOST_DRAWN - len(drawings))
    undrawn = ((one, [e for e in one.counted.affected if (e.key, e.release) not in drawn]) for one in members)
    return Lines(drawings, [(member, entries) for member, entries in undrawn if entries])


def _few(versions: Sequence[str], disputed: list[str]) -> list[str]:
    """Each listed version would take two pieces, so of a long list only the ends and the disputed are drawn."""
    kept = {*versions[:1], *versions[-1:], *disputed}
    return [one for one in versions if len(versions) <= _FEW_VERSIONS or one in kept]


def _of_package(key: str, member: ScopedMember, entries: list[Affected]) -> SourceLine:
    record = member.observation
    return SourceLine(
        record.source, record.advisory_id, timeline_of(scheme_of(key), entries), spelled_versions(entries)
    )


def _of_lone_products(members: Sequence[ScopedMember], pairs: list[Paired]) -> Iterator[Drawing]:
    """Those with a range, and no package to stand beside. Of a long list, a drawn few would mislead."""
    by_name = defaultdict(list)
    paired = {(pair.member.observation_id, pair.product.name) for pair in pairs}
    for member in (one for one in members if one.observation.format in ("cve5", "nvd")):
        unkeyed = replace(member.counted, affected=tuple(entry for entry in member.counted.affected if not entry.key))
        for product in products_of(unkeyed):
            has_range = any(interval.start != interval.end for interval in product.intervals)
            if has_range and (member.observation_id, product.name) not in paired:
                by_name[re.sub(r"[\W_]+", " ", product.name.lower())].append((member, product))
    for same in by_name.values() if len(by_name) <= MOST_DRAWN else ():
        speakers = [one for member, product in same if (one := _of_product(CPE_SCHEME, member, product, []))]
        if drawing := _drawing(CPE_SCHEME, same[0][1].name, "", speakers, []):
            yield drawing


def _of_product(scheme: str, member: ScopedMember, product: Product, disputed: list[str]) -> SourceLine | None:
    entries, name = list(product.entries), product.name + f", by {product.author}" * bool(product.author)
    single = [str(interval.start) for interval in product.intervals if interval.is_single_version]
    if left_out := set(single).difference(_few(single, disputed)):
        name += f", some of its {len(single):,} listed versions"
        entries = [_without_single_versions(entry, left_out) for entry in entries]
    line = timeline_of(scheme, entries)
    if all(state.says == Says.UNKNOWN for state in line.states):
        return None
    if left_out:
        # Any of the pieces that are not drawn as affected may hold one of the versions that were left out.
        line = Timeline([span for span in line.spans() if span.state.says >= Says.UNKNOWN])
    return SourceLine(member.observation.source, name, line, spelled_versions(entries), is_product=True)


def _without_single_versions(entry: Affected, versions: set[str]) -> Affected:
    kept = (part for part in entry.intervals if not (part.is_single_version and part.start in versions))
    return replace(entry, ranges=(), intervals=tuple(kept), default_status="unaffected")


def _word_for(state: VersionState) -> str:
    return "past-fix" if state == PAST_FIX else _WORDS[state.says]


def _drawing(
    scheme: str, package: str, release: str, speakers: list[SourceLine], disputed: list[str]
) -> Drawing | None:
    cuts, _ = cut_up([span for speaker in speakers for span in speaker.line.spans()])
    if len(cuts) >= _MOST_PIECES or all(state.says == Says.UNKNOWN for one in speakers for state in one.line.states):
        return None
    keyed = [(bound_key(scheme, text), text) for speaker in speakers for text in speaker.versions]
    rows = [
        (speaker, [_word_for(state) for state in (speaker.line.states[0], *(speaker.line.at(*cut) for cut in cuts))])
        for speaker in speakers
    ]
    places = [(key, AT) for text in disputed if (key := sort_key(scheme, text)) is not None]
    pieces = []
    for number, span in enumerate(map(Span, [None, *cuts], [*cuts, None], [SILENT] * (len(cuts) + 1))):
        has_witness = any(
            (not span.low or span.low <= place) and (not span.high or place < span.high) for place in places
        )
        pieces.append(Piece(_label(span.low, keyed), has_witness or (bool(disputed) and _is_contested(rows, number))))
    return Drawing(package, release, pieces, rows)


def _label(cut: Cut | None, keyed: list[tuple[object, str]]) -> str:
    if cut is None:
        return ""
    text = next((text for key, text in keyed if key is not None and key == cut[0]), "…")
    return f"> {text}" if cut[1] == AFTER or "*" in text else text


def _is_contested(rows: list[tuple[SourceLine, list[str]]], piece: int) -> bool:
    """As for a conflict: a source says affected if any of its records does."""
    of_packages = sorted((speaker.source, words[piece]) for speaker, words in rows if not speaker.is_product)
    by_source = [{word for _, word in said} for _, said in groupby(of_packages, lambda pair: pair[0])]
    return any("affected" in words for words in by_source) and {"unaffected"} in by_source
