"""References, with the types that their authors give them."""

from collections.abc import Iterable
from functools import lru_cache

from concelier_pipeline.formats.values.fields import MAX_TITLE_LENGTH, Fields
from concelier_pipeline.model.observation import Link


def read_links(fields: Fields, references: Iterable[object], type_key: str, author: str = "") -> list[Link]:
    """Returns the references that have a type under `type_key`, or an author. NVD names the author in each."""
    return read_references(fields, (item for item in references if type(item) is dict), type_key, author)[1]


def read_references(
    fields: Fields, references: Iterable[object], type_key: str, author: str = ""
) -> tuple[tuple[str, ...], list[Link]]:
    """Returns every URL once, and also what `read_links` does."""
    urls: dict[str, None] = {}
    links = []
    for reference in references:
        if not (url := fields.url(reference)):
            continue
        urls[url] = None
        if type(reference) is dict:
            stated = reference.get(type_key)
            types = (
                _spelled_alike(stated) if type(stated) is str else _spelled_alike(*fields.texts(reference, type_key))
            )
            by = author or ("source" in reference and fields.line(reference, "source")) or ""
            if types or by:
                links.append(Link(url, types, by))
    return tuple(urls), links


@lru_cache(maxsize=1024)
def _spelled_alike(*words: str) -> tuple[str, ...]:
    """NVD's `Vendor Advisory` is CVE's `vendor-advisory`."""
    return tuple(
        sorted({"-".join(word.lower().split()) for word in words if 0 < len(word.strip()) <= MAX_TITLE_LENGTH})
    )
