from msgspec import Struct


class Cursor(Struct, frozen=True):
    """How far a feed has been read. Times are empty until there is one."""

    # A digest of the address. All but `newest` holds for that address alone.
    address: str = ""
    # The date of the newest data read from any address. An older snapshot removes nothing.
    newest: str = ""
    # When the feed was last read whole.
    baseline: str = ""
    # Every change before this time has been read.
    through: str = ""
    # By a digest of a file's URL, the headers that ask for it only if it has changed.
    conditions: dict[str, dict[str, str]] = {}
