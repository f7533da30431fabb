"""The tags that observations and linksets are indexed by. Ids in them are folded."""

import re

KNOWN_EXPLOITED = "kev"

_CPE_FIELDS = re.compile(r"cpe:(?:2\.3:|/)([aho]:(?:\\.|[^:\\])+:(?:\\.|[^:\\])+)")


def name(folded: str) -> str:
    """An observation has this as its id or an alias."""
    return f"n {folded}"


def target(folded: str) -> str:
    """An observation names this as `upstream` or `related`."""
    return f"t {folded}"


def member_id(folded: str) -> str:
    return f"1 {folded}"


def alias(folded: str) -> str:
    return f"2 {folded}"


def bundle_alias(folded: str) -> str:
    return f"3 {folded}"


# After linksets' own ids, a look-up tries these in order.
LOOKUP_ORDER = (member_id, alias, bundle_alias)


def names_in(linkset_tags: tuple[str, ...]) -> set[str]:
    """The ids, besides its own, that can lead to a linkset with these tags."""
    return {tag[2:] for tag in linkset_tags if tag[0].isdigit()}


def package(key: str) -> str:
    return f"p {key}"


def cpe(text: str) -> str | None:
    """By part, vendor and product, in either CPE spelling. None if it is no CPE."""
    fields = _CPE_FIELDS.match(text.lower())
    return f"c {fields[1]}" if fields else None


def source(slug: str) -> str:
    return f"s {slug}"


def reason(code: str) -> str:
    return f"r {code}"
