"""Prepares the drawings that show, for each package, what each source says about each stretch of its versions."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from math import ceil
from typing import NamedTuple

from msgspec.structs import replace

from concelier_pipeline.linking.ranges.pairing import Paired, pairs_of
from concelier_pipeline.linking.ranges.products import Product, products_of
from concelier_pipeline.linking.scope import ScopedMember
from concelier_pipeline.model.curation import OWN_SOURCE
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
from concelier_pipeline.packages.versions.schemes import CPE_SCHEME, scheme_of, sort_key

MOST_DRAWN = 12
# A line with more pieces than this is too long to read. Its ranges are then given in words.
_MOST_PIECES, _MOST_PIECES_IF_DISPUTED = 24, 200
_PIECES_IN_A_ROW = 10
_FEW_VERSIONS = 4
_WORDS = {Says.AFFECTED: "affected", Says.UNAFFECTED: "unaffected", Says.UNKNOWN: "unknown", Says.NOTHING: "silent"}


class DrawnClaim(NamedTuple):
    source: str
    # The record's id or, for a product that is paired with the package, its name.
    name: str
    line: Timeline
    versions: list[str]
    is_product: bool = False


class Piece(NamedTuple):
    # The version at which the piece starts, as in `1.2` or `> 1.4`. The first piece has an empty label.
    label: str
    disputed: bool


class Drawing(NamedTuple):
    package: str
    release: str
    pieces: list[Piece]
    # Each source's line, with its word for each piece, such as "affected" or "silent".
    rows: list[tuple[DrawnClaim, list[str]]]

    @property
    def disputed(self) -> bool:
        return any(piece.disputed for piece in self.pieces)

    @property
    def stretches(self) -> list[slice]:
        """Divides the pieces into rows of about equal length that fit the page."""
        length = ceil(len(self.pieces) / ceil(len(self.pieces) / _PIECES_IN_A_ROW))
        return [slice(start, start + length) for start in range(0, len(self.pieces), length)]


class Lines(NamedTuple):
    drawings: list[Drawing]
    # The affected entries that are not drawn, grouped by member.
    others: list[tuple[ScopedMember, list[Affected]]]


def version_lines(linkset: Linkset, members: Sequence[ScopedMember]) -> Lines:
    """Returns a diagram for each package, which shows the versions that each record calls affected.

    Disputed packages come first, and then the packages that the most records name.
    """
    packages: dict[tuple[str, str], list[tuple[ScopedMember, list[Affected]]]] = defaultdict(list)
    for member in members:
        for package, entries in by_package(member.counted.affected).items():
            packages[package].append((member, entries))
    disputed_versions = defaultdict(list)
    for version in filter(None, (claim.disputed_version for claim in linkset.claims)):
        disputed_versions[version.package, version.release].append(version.version)
    names = {
        package: min(entry.purl or entry.package or package[0] for _, entries in named for entry in entries)
        for package, named in packages.items()
    }
    pairs = pairs_of([member for member in members if not member.is_curated]) if linkset.pairings else []
    drawings: list[Drawing] = []
    drawn = set()
    for key, release in sorted(
        packages, key=lambda package: ((names[package], package[1]) not in disputed_versions, -len(packages[package]))
    ):
        if len(drawings) == MOST_DRAWN:
            break
        disputed = disputed_versions.get((names[key, release], release), [])
        source_lines = [_of_package(key, member, entries) for member, entries in packages[key, release]]
        paired = (pair for pair in pairs if (pair.package_key, "") == (key, release))
        source_lines += filter(
            None, (_of_product(scheme_of(key), pair.member, pair.product, disputed) for pair in paired)
        )
        if drawing := _drawing(scheme_of(key), names[key, release], release, source_lines, disputed):
            drawings.append(drawing)
            drawn.add((key, release))
    drawings += islice(_of_unpaired_products(members, pairs), MOST_DRAWN - len(drawings))
    undrawn = (
        (member, [entry for entry in member.counted.affected if (entry.key, entry.release) not in drawn])
        for member in members
    )
    return Lines(drawings, [(member, entries) for member, entries in undrawn if entries])


def _versions_to_draw(versions: Sequence[str], disputed: list[str]) -> list[str]:
    """Returns the listed versions that should be drawn.

    Each version takes two pieces of the line, so a long list is cut to its first, its last and the disputed versions.
    """
    kept = {*versions[:1], *versions[-1:], *disputed}
    return [version for version in versions if len(versions) <= _FEW_VERSIONS or version in kept]


def _of_package(key: str, member: ScopedMember, entries: list[Affected]) -> DrawnClaim:
    record = member.observation
    return DrawnClaim(
        record.source, record.advisory_id, timeline_of(scheme_of(key), entries), spelled_versions(entries)
    )


def _of_unpaired_products(members: Sequence[ScopedMember], pairs: list[Paired]) -> Iterator[Drawing]:
    """Yields a drawing for each product of a CVE or NVD record that has a range and is paired with no package.

    If there are more than `MOST_DRAWN` such products, none is drawn, because drawing only a few would mislead.
    """
    by_name = defaultdict(list)
    paired = {(pair.member.observation_id, pair.product.name) for pair in pairs}
    for member in (member for member in members if member.observation.format in ("cve5", "nvd")):
        unkeyed = replace(member.counted, affected=tuple(entry for entry in member.counted.affected if not entry.key))
        for product in products_of(unkeyed):
            has_range = any(interval.start != interval.end for interval in product.intervals)
            if has_range and (member.observation_id, product.name) not in paired:
                by_name[re.sub(r"[\W_]+", " ", product.name.lower())].append((member, product))
    for products in by_name.values() if len(by_name) <= MOST_DRAWN else ():
        source_lines = [line for member, product in products if (line := _of_product(CPE_SCHEME, member, product, []))]
        if drawing := _drawing(CPE_SCHEME, products[0][1].name, "", source_lines, []):
            yield drawing


def _of_product(scheme: str, member: ScopedMember, product: Product, disputed: list[str]) -> DrawnClaim | None:
    entries, name = list(product.entries), product.name + f", by {product.author}" * bool(product.author)
    single = [str(interval.start) for interval in product.intervals if interval.is_single_version]
    if left_out := set(single).difference(_versions_to_draw(single, disputed)):
        name += f", some of its {len(single):,} listed versions"
        entries = [_without_single_versions(entry, left_out) for entry in entries]
    line = timeline_of(scheme, entries)
    if all(state.says == Says.UNKNOWN for state in line.states):
        return None
    if left_out:
        # Any of the pieces that are not drawn as affected may hold one of the versions that were left out.
        line = Timeline([span for span in line.spans() if span.state.says >= Says.UNKNOWN])
    return DrawnClaim(member.observation.source, name, line, spelled_versions(entries), is_product=True)


def _without_single_versions(entry: Affected, versions: set[str]) -> Affected:
    kept = (part for part in entry.intervals if not (part.is_single_version and part.start in versions))
    return replace(entry, ranges=(), intervals=tuple(kept), default_status="unaffected")


def _word_for(state: VersionState) -> str:
    return "past-fix" if state == PAST_FIX else _WORDS[state.says]


def _drawing(scheme: str, package: str, release: str, sources: list[DrawnClaim], disputed: list[str]) -> Drawing | None:
    cuts, _ = cut_up([span for source in sources for span in source.line.spans()])
    if len(cuts) >= (_MOST_PIECES_IF_DISPUTED if disputed else _MOST_PIECES) or all(
        state.says == Says.UNKNOWN for source in sources for state in source.line.states
    ):
        return None
    keyed = [(bound_key(scheme, text), text) for source in sources for text in source.versions]
    rows = [
        (source, [_word_for(state) for state in (source.line.states[0], *(source.line.at(*cut) for cut in cuts))])
        for source in sources
    ]
    places = [(key, AT) for text in disputed if (key := sort_key(scheme, text)) is not None]
    pieces = []
    for number, span in enumerate(map(Span, [None, *cuts], [*cuts, None], [SILENT] * (len(cuts) + 1))):
        has_disputed_version = any(
            (not span.low or span.low <= place) and (not span.high or place < span.high) for place in places
        )
        pieces.append(
            Piece(_label(span.low, keyed), has_disputed_version or (bool(disputed) and _is_contested(rows, number)))
        )
    return Drawing(package, release, pieces, rows)


def _label(cut: Cut | None, keyed: list[tuple[object, str]]) -> str:
    if cut is None:
        return ""
    text = next((text for key, text in keyed if key is not None and key == cut[0]), "…")
    return f"> {text}" if cut[1] == AFTER or "*" in text else text


def _is_contested(rows: list[tuple[DrawnClaim, list[str]]], piece: int) -> bool:
    """Tells whether one source says that this piece is affected while another says only that it is unaffected.

    As in a conflict, a source says "affected" if any of its records does. Products and corrections are not counted.
    """
    of_packages = sorted(
        (line.source, words[piece]) for line, words in rows if not line.is_product and line.source != OWN_SOURCE
    )
    by_source = [{word for _, word in said} for _, said in groupby(of_packages, lambda pair: pair[0])]
    clears = any("unaffected" in words and words.isdisjoint({"affected", "unknown"}) for words in by_source)
    return clears and any("affected" in words for words in by_source)
