"""Reads references, with the types that their authors give them."""

from collections.abc import Iterable
from functools import lru_cache

from concelier_pipeline.formats.values.fields import MAX_TITLE_LENGTH, Fields
from concelier_pipeline.model.observation import Link


def read_links(fields: Fields, references: Iterable[object], type_key: str, author: str = "") -> list[Link]:
    """Returns the references that have a type under `type_key`, or an author. NVD gives each reference a `source`."""
    return read_references(fields, (item for item in references if type(item) is dict), type_key, author)[1]


def read_references(
    fields: Fields, references: Iterable[object], type_key: str, author: str = ""
) -> tuple[tuple[str, ...], list[Link]]:
    """Returns every URL once, and the links that `read_links` describes."""
    urls: dict[str, None] = {}
    links = []
    for reference in references:
        if not (url := fields.url(reference)):
            continue
        urls[url] = None
        if type(reference) is dict:
            stated = reference.get(type_key)
            types = (
                _normalised_types(stated)
                if type(stated) is str
                else _normalised_types(*fields.texts(reference, type_key))
            )
            by = author or ("source" in reference and fields.line(reference, "source")) or ""
            if types or by:
                links.append(Link(url, types, by))
    return tuple(urls), links


@lru_cache(maxsize=1024)
def _normalised_types(*words: str) -> tuple[str, ...]:
    """Gives reference types one spelling, so that NVD's `Vendor Advisory` equals CVE's `vendor-advisory`."""
    return tuple(
        sorted({"-".join(word.lower().split()) for word in words if 0 < len(word.strip()) <= MAX_TITLE_LENGTH})
    )
