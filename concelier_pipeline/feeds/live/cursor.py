"""Defines the cursor that records how far a live feed has been read."""

from msgspec import Struct


class Cursor(Struct, frozen=True):
    """Records how far a feed has been read. Each time is an empty string until it is first set."""

    # The date of the newest data ever read, and a digest of the address that the data came from.
    newest: str = ""
    newest_from: str = ""

    # A digest of the feed's address. The fields below are valid only for that address.
    address: str = ""
    # The time at which the feed was last read whole.
    baseline: str = ""
    # Every change before this time has been read.
    through: str = ""
    # The years whose NVD files could not be fetched. The next fetch asks for them again.
    owed_years: tuple[int, ...] = ()
    # True if NVD's API was asked for only some of its records.
    filtered: bool = False
    # The headers for a conditional request for each file, keyed by a digest of the file's URL.
    conditions: dict[str, dict[str, str]] = {}
    # The name of the folder that holds the feed's listings as they were last read.
    memory: str = ""

    def rewound(self, address: str = "") -> "Cursor":
        return Cursor(self.newest, self.newest_from, address)
