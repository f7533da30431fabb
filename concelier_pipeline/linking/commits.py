"""Extracts the commits that links and ranges name."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from concelier_pipeline.model.observation import Link, Statements

_FIX_TYPES = frozenset({"fix", "patch"})
_HASH = re.compile(r"[0-9a-f]{7,64}")
# Matches the text between the repository and the hash on GitHub, GitLab, Bitbucket, cgit, gitweb, Gitiles and
# kernel.org.
_BEFORE_HASH = re.compile(
    r"(?:(?:/-)?(?:/pull/[0-9]+)?/commits?/(?:[^?#]{0,200}\?(?:h=[^&#]{0,200}&)?id=)?"
    r"|[;&]a=commit(?:diff)?[;&]h=|/\+/|(?<=git\.kernel\.org/stable)/c/|(?<=git\.kernel\.org/linus)/)"
    r"([0-9a-f]{7,64})(?![\w-])",
    re.IGNORECASE,
)


class Commit(NamedTuple):
    repo: str | None
    hash: str


def commit_in(url: str) -> Commit | None:
    # Most links lack these words, and checking for the words is far quicker than running the regular expression.
    lower = url.lower()
    found = ("commit" in lower or "/+/" in lower or "git.kernel.org" in lower) and _BEFORE_HASH.search(url)
    return Commit(url[: found.start()], found[1].lower()) if found else None


def is_fix(link: Link) -> bool:
    return not _FIX_TYPES.isdisjoint(link.types)


def fix_commits(statements: Statements, converted: bool) -> Iterator[tuple[str, Commit]]:
    """Yields the fix commits in the links and ranges, each with its author.

    The ranges of a converted record are skipped, because they end at the commits of releases and not at fixes.
    """
    for link in statements.links:
        if is_fix(link) and (commit := commit_in(link.url)):
            yield link.author, commit
    for entry in () if converted else statements.affected:
        for interval in entry.intervals:
            is_fix_commit = interval.order == "commit" and interval.status == "affected" and not interval.includes_end
            if is_fix_commit and interval.names_fix and interval.end and _HASH.fullmatch(interval.end):
                yield "", Commit(entry.ranges[interval.range_number].repo, interval.end)
