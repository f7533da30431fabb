"""Extracts clues from a record without a CVE: the links, commits and text that may lead to the flaw it duplicates."""

import re

from concelier_pipeline.linking.commits import commit_in
from concelier_pipeline.linking.references import advisory_ids_in
from concelier_pipeline.model.ids import fold
from concelier_pipeline.model.observation import Observation
from concelier_pipeline.packages.distros.errata import flaws_behind, is_erratum

# The prefix that marks a clue as a commit hash. No folded id starts with it.
COMMIT = "commit "
# This many hex digits are enough to be unique among all the world's fix commits.
_HASH_LENGTH = 12
# A record with more commits or clues than this lists the work on many flaws, so they are ignored.
_MOST_COMMITS = _MOST_CLUES = 50
_CVE = re.compile(r"CVE-[0-9]{4}-[0-9]{4,19}", re.IGNORECASE)
_SAYS_DUPLICATE = re.compile(r"(?<!not a )\bduplicate (?:advisory )?(?:of|for)\W+(\S{1,200})", re.IGNORECASE)


def _ids_in(text: str) -> list[str]:
    return [*map(fold, _CVE.findall(text)), *advisory_ids_in(text)]


def commits_of(record: Observation) -> tuple[str, ...]:
    commits = (commit for url in record.general.references if (commit := commit_in(url)))
    hashes = {commit.hash[:_HASH_LENGTH] for commit in commits if len(commit.hash) >= _HASH_LENGTH}
    return tuple(sorted(hashes)) if len(hashes) <= _MOST_COMMITS else ()


def declared_originals(record: Observation) -> list[str]:
    """Returns the folded ids that the record's title or description says it is a duplicate of."""
    texts = (text for text in (record.title, record.description) if text and "duplicate" in text.lower())
    return [name for text in texts for words in _SAYS_DUPLICATE.findall(text) for name in _ids_in(words)[:1]]


def linked_ids(record: Observation) -> set[str]:
    """Returns the ids of the CVEs and advisories whose pages the record links to, without its own ids."""
    own = set(map(fold, (record.advisory_id, *record.aliases)))
    return {name for url in record.general.references for name in _ids_in(url)} - own


def clues_of(record: Observation, commits: tuple[str, ...]) -> tuple[str, ...]:
    """Returns the record's clues, sorted.

    Errata and downstream records have no clues: they are always about other linksets' flaws, and say so themselves.
    """
    if is_erratum(record) or flaws_behind(record):
        return ()
    clues = set(declared_originals(record))
    # A notice that a package is unmaintained links to the package's open flaws, but duplicates none of them.
    if any(entry.key for entry in record.general.affected) and "unmaintained" not in (record.title or "").lower():
        clues.update(linked_ids(record), (COMMIT + commit for commit in commits))
    return tuple(sorted(clues)) if len(clues) <= _MOST_CLUES else ()
