"""Defines the entries that a history is made of."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Literal

from msgspec.structs import asdict, replace

from concelier_pipeline.model.shapes import RequiredTime, WritesEveryKey

Kind = Literal[
    "created", "revised", "removed", "restored",
    "linkset-created", "linkset-removed", "member-added", "member-removed", "joined", "split",
    "membership-edited", "membership-edit-withdrawn",
    "conflict-opened", "conflict-closed", "reranked",
    "decided", "decision-withdrawn", "decision-reopened", "decision-restored", "decision-expired",
    "corrected", "correction-withdrawn", "correction-reopened", "correction-restored",
]  # fmt: skip

# What an edit did to one field: it changed what the record says, changed only its spelling, changed one of the record's
# own dates, or changed data that the readers do not interpret.
EditKind = Literal["meaning", "reformatting", "date", "other"]

_SENTENCES = {
    "linkset-created": "linkset {id} began",
    "linkset-removed": "linkset {id} ended",
    "member-added": "{source} {id} became a member of {after}",
    "member-removed": "{source} {id} left {before}",
    "joined": "{id} took in members from {before}",
    "split": "members of {id} went to {after}",
    "membership-edited": "{author} stated that {after}: {why}",
    "membership-edit-withdrawn": "{author} withdrew the statement that {before}: {why}",
    "conflict-opened": "{field} opened in {id}",
    "conflict-closed": "{field} closed in {id}",
    "reranked": "{after} now comes first in {id}, in place of {before}",
    "decided": "{author} decided {field} ({after}): {why}",
    "decision-withdrawn": "{author} withdrew the decision on {field} ({before}): {why}",
    "decision-reopened": "the decision on {field} ({before}) was reopened, since the claims changed",
    "decision-restored": "the decision on {field} ({after}) stands again, since the claims are as they were",
    "decision-expired": "the decision on {field} ({before}) expired",
    "corrected": "{author} stated that {after}: {why}",
    "correction-withdrawn": "{author} withdrew the correction that {before}: {why}",
    "correction-reopened": "the correction that {before} was reopened, since {why}",
    "correction-restored": "the correction that {before} stands again, since the claims are as they were",
    "created": "{source} {id} arrived",
}


class Entry(WritesEveryKey, frozen=True):
    # When and by which run the change was published. Either value, as `as_of`, gives the state just after the change.
    # A decision is not made by a run, so its entries may have an empty `run_id`.
    at: RequiredTime
    run_id: str
    change: Kind
    # The id of the record. If `source` is None, this is the id of the linkset.
    advisory_id: str
    source: str | None = None
    observation_id: str | None = None
    # The number of the revision, counted separately for each record.
    revision: int | None = None
    # A field that we derive, a path in the upstream record (`$.details`) or a conflict's reason.
    field: str | None = None
    # The package, scorer or CVE that the field is about.
    about: str | None = None
    # The values that were removed, and the values that were added.
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    # Who made or withdrew a decision or a correction, and why. For a record's arrival, `why` is set if the record may
    # be older. For a reopened correction, it names the records that changed.
    author: str | None = None
    why: str | None = None
    # What kind of edit it was, if a record's field changed.
    kind: EditKind | None = None

    @property
    def sentence(self) -> str:
        """Returns the entry as a sentence. For a record's revision, the sentence leaves out what changed."""
        values = asdict(self) | {
            "id": self.advisory_id,
            "before": ", ".join(self.before),
            "after": ", ".join(self.after),
        }
        if self.change == "created" and self.why:
            return "{source} {id} arrived; {why}".format(**values)
        if self.kind == "reformatting" and not self.field:
            return "{source} {id} reformatted: {after}".format(**values)
        return _SENTENCES.get(self.change, "{source} {id} {change}").format(**values)


def condensed(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Yields the entries for a person to read, with one entry for all the fields that a revision only reformatted.

    That entry comes last in its revision. It has no `field`, and its `after` names the fields.
    """
    for _, group in groupby(entries, lambda entry: (entry.source, entry.advisory_id, entry.revision)):
        of_revision = list(group)
        yield from (entry for entry in of_revision if entry.kind != "reformatting")
        if reformatted := [entry for entry in of_revision if entry.kind == "reformatting"]:
            names = (str(entry.field).removeprefix("$.").partition(".")[0].removesuffix("[]") for entry in reformatted)
            yield replace(reformatted[0], field=None, about=None, before=(), after=tuple(dict.fromkeys(names)))


class History(WritesEveryKey, frozen=True):
    advisory_id: str
    # Whether the linkset no longer exists.
    removed: bool
    # The entries, oldest first.
    entries: tuple[Entry, ...]
