"""Defines the part of a curator's link, unlink or refusal that membership depends on."""

from typing import Literal, NamedTuple

# A link joins a record to a flaw. An unlink ignores an alias. A refusal rejects a suggested duplicate.
EditAction = Literal["link", "unlink", "refusal"]


class EditedPair(NamedTuple):
    """Holds the two folded ids that a membership edit is about. `record` is never a CVE."""

    action: EditAction
    record: str
    flaw: str
    is_withdrawn: bool = False

    @property
    def ids(self) -> tuple[str, str]:
        return self.record, self.flaw
