"""References, with the types that their authors give them."""

from collections.abc import Iterable
from functools import lru_cache

from concelier_pipeline.formats.fields import MAX_TITLE_LENGTH, Fields
from concelier_pipeline.model.observation import Link


def read_links(fields: Fields, references: Iterable[object], type_key: str, author: str = "") -> list[Link]:
    """Those with a type under `type_key`, or an author. NVD names the author in each reference."""
    links = []
    for reference in references:
        if type(reference) is dict and (url := fields.url(reference)):
            words = [word for word in fields.texts(reference, type_key) if 0 < len(word.strip()) <= MAX_TITLE_LENGTH]
            by = author or fields.line(reference, "source") or ""
            if words or by:
                links.append(Link(url, _spelled_alike(*words), by))
    return links


@lru_cache(maxsize=1024)
def _spelled_alike(*words: str) -> tuple[str, ...]:
    """NVD's `Vendor Advisory` is CVE's `vendor-advisory`."""
    return tuple(sorted({"-".join(word.lower().split()) for word in words}))
