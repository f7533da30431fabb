"""Defines `Interval`, the only form in which the code after the readers sees a range of versions."""

from typing import Literal

from msgspec import Struct

ProductStatus = Literal["affected", "fixed", "unaffected", "unknown"]

# How the source says that an interval's bounds are ordered:
# - "own": as the package or product orders its versions;
# - "semver": by Semantic Versioning;
# - "build": as a distribution orders its builds (RPM, dpkg or apk);
# - "commit": by git history, which we do not have;
# - "other": in some way that we do not know.
Order = Literal["own", "semver", "build", "commit", "other"]


class Interval(Struct, frozen=True, array_like=True, omit_defaults=True, gc=False):
    """Holds a run of consecutive versions, and what the source says of them.

    The bounds are text, because one interval may be judged in several version orders. A bound of None is open, and a
    bound such as `2.*` lies above every 2.x. An interval that starts at its excluded end contains no version, and only
    names that version as a fix.
    """

    start: str | None = None
    end: str | None = None
    # The source's own words for the two bounds, such as `introduced` and `lessThan`. They are for display alone.
    start_word: str | None = None
    end_word: str | None = None
    order: Order = "own"
    includes_end: bool = False
    # The position, in its entry's `ranges`, of the range that the interval was read from.
    range_number: int = 0
    status: ProductStatus = "affected"
    includes_start: bool = True
    # False if a bound looks like a fixed version but is not a fix, as with OSV's `limit`.
    names_fix: bool = True
    # Why the status cannot be relied on. The versions inside are then unknown.
    doubt: str = ""
    # The range as the source wrote it, if it is given in words or cannot be read.
    text: str | None = None

    @property
    def is_single_version(self) -> bool:
        return self.start is not None and self.start == self.end and self.includes_end

    @property
    def fix(self) -> str | None:
        """Returns the fixed version: the excluded end of an affected interval, or the start of an unaffected one."""
        if not self.names_fix or self.order == "commit" or self.status == "unknown":
            return None
        if self.status == "affected":
            version = None if self.includes_end else self.end
        else:
            version = self.start if self.includes_start else None
        return version if version and "*" not in version else None
