"""Normalises URLs, to tell when two of them are the same reference."""

import re
from urllib.parse import unquote

from concelier_pipeline.linking.commits import commit_in

_SCHEME_AND_WWW = re.compile(r"^(?:[a-z]*:?//)?(?:www\.)?")
# Nearly every record links to these sites, so a shared link to them proves nothing.
_CATALOGUES = re.compile(r"(?:[^/]*\.)?(?:nvd\.nist\.gov|cve\.org|mitre\.org|first\.org)(?:[/?:]|$)")


# An advisory id or a pull request's number means the same on every site, and after a repository has been renamed.
_ADVISORY_ID = re.compile(
    r"\b(?:ghsa(?:-[0-9a-z]{4}){3}|(?:rustsec|pysec|go|hsec|osv|psf)-[0-9]{4}-[0-9]+|rh[sbe]a-[0-9]{4}[:-][0-9]+"
    r"|(?:dsa|dla|usn)-[0-9]+|snyk-[a-z]+-[a-z0-9]+-[0-9]+|icsm?a-[0-9]{2}-[0-9]{3}-[0-9]+|ssa-[0-9]{6})\b"
)
_PULL_OR_ISSUE_NUMBER = re.compile(r"/(?:pulls?|issues?|merge_requests|pull-requests)/([0-9]+)\b")
# Sites that have moved, and kept their paths.
_MOVED = re.compile(
    r"(?:huntr\.(?:dev|com)|nodesecurity\.io|npmjs\.(?:com|org)|go\.dev|golang\.org)/((?:bounties|advisories|cl)/[^/?]+)"
)
_FORGE = re.compile(r"(?:github|gitlab)\.com/[^/]+/([^/]+)(?:/-)?(/.+)?")
# The length of Git's shortest default abbreviation of a hash.
SHORT_HASH = 7


def normalized_reference(url: str) -> str | None:
    """Returns a normalised name for what the URL leads to, or None for a link that does not count.

    The result is compared only among the links of one flaw, where a pull request's number is enough to identify it.
    """
    address = _SCHEME_AND_WWW.sub("", unquote(url.partition("#")[0]).strip().lower(), count=1).rstrip("/")
    if not address or _CATALOGUES.match(address):
        return None
    if commit := commit_in(address):
        return f"commit {commit.hash[:SHORT_HASH]}"
    if advisory := _ADVISORY_ID.search(address):
        return advisory[0].replace(":", "-")
    if numbered := _PULL_OR_ISSUE_NUMBER.search(address):
        return f"number {numbered[1]}"
    if forge := _FORGE.fullmatch(address):
        # A page inside a repository is known by its path, whatever the repository is called. The repository itself is
        # known by its name, whoever owns it.
        return forge[2] or f"repository {forge[1].removesuffix('.git')}"
    return moved[1] if (moved := _MOVED.match(address)) else address


def own_reference(advisory_id: str) -> str | None:
    """Returns what `comparable` gives for a link to this advisory's own page."""
    found = _ADVISORY_ID.match(advisory_id.lower())
    return found[0].replace(":", "-") if found else None


def advisory_ids_in(text: str) -> list[str]:
    """Returns the advisory ids in the text, folded."""
    return [name.upper() for name in _ADVISORY_ID.findall(text.lower())]
