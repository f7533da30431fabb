"""Keeps a curator's place in a list of conflicts while they open its flaws one after another."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode

from concelier_pipeline.model.addresses import flaw_path, tenant_path
from concelier_pipeline.queries.search.filters import Search, search_of_pairs
from concelier_pipeline.queries.search.searching import search
from concelier_pipeline.store.protocol import Store

PAGE_SIZE = 25
_LONGEST_POSITION = 5


class QueuePlace(NamedTuple):
    # The list's filters, as a query string.
    filters: str
    # The flaw's position in the list, counted from 0.
    position: int

    @classmethod
    def of(cls, given: Mapping[str, object]) -> "QueuePlace | None":
        """Reads the place from a page's address or from a form. Returns None if the visitor came from no list."""
        filters, position = given.get("queue"), str(given.get("at"))
        if not filters or not isinstance(filters, str):
            return None
        is_number = position.isascii() and position.isdecimal() and len(position) <= _LONGEST_POSITION
        return cls(urlencode(parse_qsl(filters)), int(position) if is_number else 0)

    @property
    def parameters(self) -> dict[str, str]:
        return {"queue": self.filters, "at": str(self.position)}

    @property
    def asked(self) -> Search:
        return search_of_pairs(parse_qsl(self.filters))

    @property
    def reasons(self) -> Sequence[str]:
        return self.asked.reasons

    def list_path(self, tenant: str) -> str:
        size = self.asked.page_size if "page_size" in self.asked.model_fields_set else PAGE_SIZE
        return f"{tenant_path(tenant)}?{self.filters}" + f"&page={self.position // size + 1}" * (self.position >= size)

    def next_path(self, store: Store, current_key: str, sees_watches: bool) -> str:
        """Returns the address of the flaw that follows, or of the list if no flaw follows.

        A flaw that was just decided has left the list, so the next flaw is now at its position.
        """
        for position in (self.position, self.position + 1):
            asked = self.asked.model_copy(update={"page": position + 1, "page_size": 1})
            found = search(store, asked, sees_watches=sees_watches)
            if found.keys and found.keys != [current_key]:
                place = urlencode(self._replace(position=position).parameters)
                return f"{flaw_path(store.tenant, found.keys[0])}?{place}"
        return self._replace(position=0).list_path(store.tenant)
