"""Builds the tags that index observations and linksets. A tag is a kind, a space and a value: `p npm:widget`."""

from enum import StrEnum

KNOWN_EXPLOITED = "kev"
# The tag of every membership edit.
MEMBERSHIP_EDIT = "edit"
# The tag of a linkset that seems to be a duplicate of another.
SUGGESTED_DUPLICATE = "duplicate"


class Kind(StrEnum):
    """Lists the kinds of tags. The values are stored with every tag, so they are short, and must not change."""

    NAME = "n"
    TARGET = "t"
    EDITED_ID = "l"
    MEMBER_ID = "1"
    ALIAS = "2"
    BUNDLE_ALIAS = "3"
    PACKAGE = "p"
    CPE = "c"
    SOURCE = "s"
    REASON = "r"
    COMMIT = "h"
    CWE = "w"
    LINKSET_KIND = "k"
    WATCHED_PACKAGE = "u"


_LEADING_TO_A_LINKSET = frozenset({Kind.MEMBER_ID, Kind.ALIAS, Kind.BUNDLE_ALIAS})


def name(folded: str) -> str:
    """Returns the tag of an observation that has this name as its id or as an alias."""
    return f"{Kind.NAME} {folded}"


def target(folded: str) -> str:
    """Returns the tag of an observation that names this id as `upstream` or `related`, or that fixes it."""
    return f"{Kind.TARGET} {folded}"


def edited_id(folded: str) -> str:
    """Returns the tag of a membership edit that has this id as its record or as its flaw."""
    return f"{Kind.EDITED_ID} {folded}"


def member_id(folded: str) -> str:
    """Returns the tag of a linkset that has a member with this id."""
    return f"{Kind.MEMBER_ID} {folded}"


def alias(folded: str) -> str:
    """Returns the tag of a linkset in which a member that is no bundle has this alias."""
    return f"{Kind.ALIAS} {folded}"


def bundle_alias(folded: str) -> str:
    return f"{Kind.BUNDLE_ALIAS} {folded}"


# If no linkset has the name as its own id, a look-up tries these tags in order.
LOOKUP_ORDER = (member_id, alias, bundle_alias)


def names_in(linkset_tags: tuple[str, ...]) -> set[str]:
    """Returns the ids that can lead to a linkset with these tags, besides the linkset's own id."""
    parts = (tag.partition(" ") for tag in linkset_tags)
    return {value for kind, _, value in parts if kind in _LEADING_TO_A_LINKSET}


def package(key: str) -> str:
    return f"{Kind.PACKAGE} {key}"


def cpe(key: str) -> str:
    return f"{Kind.CPE} {key}"


def commit(short_hash: str) -> str:
    """Returns the tag of an observation that links to this commit."""
    return f"{Kind.COMMIT} {short_hash}"


def source(slug: str) -> str:
    return f"{Kind.SOURCE} {slug}"


def reason(code: str) -> str:
    return f"{Kind.REASON} {code}"


def cwe(name: str) -> str:
    return f"{Kind.CWE} {name}"


def linkset_kind(name: str) -> str:
    return f"{Kind.LINKSET_KIND} {name}"


def watched_package(key: str) -> str:
    return f"{Kind.WATCHED_PACKAGE} {key}"


def is_of_package(tag: str) -> bool:
    """Tells whether the tag names a package or a CPE's product."""
    return tag[0] in (Kind.PACKAGE, Kind.CPE)
