from msgspec import Struct


class Cursor(Struct, frozen=True):
    """How far a feed has been read. Times are empty until there is one."""

    # The date of the newest data ever read, and a digest of the address that gave it.
    newest: str = ""
    newest_from: str = ""

    # The rest holds only for the address with this digest.
    address: str = ""
    # When the feed was last read whole.
    baseline: str = ""
    # Every change before this time has been read.
    through: str = ""
    # NVD's year files that were set aside.
    owed_years: tuple[int, ...] = ()
    # NVD's API was asked for only some of its records.
    filtered: bool = False
    # By a digest of a file's URL, the headers that ask for it only if it has changed.
    conditions: dict[str, dict[str, str]] = {}
    # The folder with the feed's listings as they were last read.
    memory: str = ""

    def rewound(self, address: str = "") -> "Cursor":
        return Cursor(self.newest, self.newest_from, address)
