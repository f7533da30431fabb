"""Tells whether the product that a VEX statement names is a given piece of software.

In case of doubt the answer is no, because a wrong match would hide a flaw.
"""

from functools import lru_cache
from typing import NamedTuple

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.vex import Software
from concelier_pipeline.packages.identity.cpes import ANY, Cpe, is_cpe, parse_cpe
from concelier_pipeline.packages.identity.images import Image, image_of, is_same_image
from concelier_pipeline.packages.identity.package import purl_version
from concelier_pipeline.packages.identity.purl_query import PackageQuery, parse_query, without_epoch
from concelier_pipeline.packages.identity.purls import is_purl, split_purl
from concelier_pipeline.packages.identity.spellings import Hints
from concelier_pipeline.packages.ranges.text_ranges import text_spans
from concelier_pipeline.packages.ranges.timeline import AFFECTED, Timeline
from concelier_pipeline.packages.versions.schemes import UNORDERED, scheme_of, sort_key

# These qualifiers are either compared elsewhere, as the release, the version and the stream, or only say how a tool
# found the package.
_NO_PART_OF_THE_NAME = frozenset({"distro", "epoch", "rpmmod", "modularitylabel", "upstream", "package-id"})
# Tools differ on whether they write these qualifiers. So a missing one still matches, and only a different value fails.
_OFTEN_LEFT_OUT = frozenset({"arch", "type"})


class Identity(NamedTuple):
    """Holds everything that is known about a component, or about the product that an SBOM describes."""

    purl: str | None = None
    hints: Hints = ()
    cpes: tuple[Cpe, ...] = ()
    name: str | None = None
    version: str | None = None
    # All the names of the software, if it is a container image.
    images: tuple[Image, ...] = ()


def identity_of(software: Software) -> Identity:
    cpes = filter(None, [parse_cpe(software.cpe or "")])
    # A plain `shop` may be anything, while `shop:2` and `acme/shop` look like image names.
    may_be_image = software.purl or not {":", "/"}.isdisjoint(f"{software.name}{software.version}")
    images = filter(None, [image_of(software) if may_be_image else None])
    return Identity(software.purl, (), tuple(cpes), software.name, software.version, tuple(images))


@lru_cache(maxsize=1 << 14)
def query_of(purl: str | None, hints: Hints = ()) -> PackageQuery | None:
    try:
        return parse_query(purl, hints) if purl else None
    except UsageError:
        return None


def stated_product(text: str) -> Software:
    """Parses a product that is given as a purl, a CPE, or a name that may end in `@VERSION`."""
    if is_purl(text) or is_cpe(text):
        return Software(cpe=text) if is_cpe(text) else Software(purl=text)
    name, _, version = text.rpartition("@") if "@" in text[1:] and "://" not in text else (text, "", "")
    return Software(name=name, version=version or None)


def package_key(identity: Identity) -> str | None:
    return query.package.key if (query := query_of(identity.purl, identity.hints)) else None


def keys_of(identity: Identity) -> set[str]:
    """Returns an identity's index keys. Two identities can be the same software only if they share a key."""
    keys = [package_key(identity), (identity.name or "").lower(), *(cpe.product for cpe in identity.cpes)]
    keys += [_generic_as_name(Software(identity.purl)).name]
    keys += [key for image in identity.images for key in (image.name, image.digest)]
    return set(filter(None, keys))


def statement_matches(software: Software, versions: str | None, given: Identity) -> bool:
    """Tells whether a statement about `software`, at `versions` if it gives any, means the `given` software."""
    if given.images or not given.purl:
        software = _generic_as_name(software)
    elif not software.purl and not given.name:
        named = _generic_as_name(Software(given.purl))
        given = given._replace(name=named.name, version=named.version)
    if given.images and (image := image_of(software)) and (software.purl or not software.cpe):
        labels = [label for name in given.images for label in (name.tag, name.digest)]
        if is_same_image(image, given.images):
            return any(_is_among(UNORDERED, label, versions) for label in labels)
        # A plain name that is not the image's may still name the program inside an attested image.
        if software.purl or image.digest:
            return False
    if software.purl and (query := query_of(given.purl, given.hints)):
        scheme, version = scheme_of(query.package.key), query.version or given.version
        limits = versions, None if purl_version(software.purl) else software.version
        is_named = _is_same_package(software.purl, given.purl or "", query) and _is_same_stream(software, query)
        return is_named and all(_is_among(scheme, version, limit) for limit in limits)
    if (wanted := parse_cpe(software.cpe or "")) and given.cpes:
        limits = versions, software.version if wanted.version == ANY else None
        same = (
            cpe
            for cpe in given.cpes
            if all(part in (ANY, given_part) for part, given_part in zip(wanted, cpe, strict=True))
        )
        return any(all(_is_among(UNORDERED, cpe.version, limit) for limit in limits) for cpe in same)
    is_same_name = bool(software.name) and str(software.name).lower() == (given.name or "").lower()
    return is_same_name and all(_is_among(UNORDERED, given.version, limit) for limit in (software.version, versions))


def _generic_as_name(software: Software) -> Software:
    """Turns a plain `pkg:generic` purl into a name and a version.

    Grype calls what it scanned `pkg:generic/NAME@VERSION`, while Syft's SBOM gives only the name and the version.
    """
    if not (query := query_of(software.purl)) or (parts := split_purl(software.purl or "")).type != "generic":
        return software
    if parts.qualifiers or parts.subpath:
        return software
    return software._replace(purl=None, name=parts.path.lower(), version=query.version or software.version)


def _is_same_stream(software: Software, given: PackageQuery) -> bool:
    """Tells whether the statement's module stream, if it names any, fits the given package.

    A version identifies one build, so a statement with a version fails only if both streams are known and differ. A
    statement without a version needs the package's stream to be known and equal.
    """
    wanted = query_of(software.purl)
    stream = (wanted and wanted.stream) or software.stream
    if stream is None:
        return True
    if wanted and wanted.version:
        return not (stream and given.stream) or stream == given.stream
    is_in_unknown_stream = not given.stream and ".module" in (given.version or "")
    return stream == given.stream and not is_in_unknown_stream


def _is_same_package(purl: str, given_purl: str, given: PackageQuery) -> bool:
    if not (wanted := query_of(purl)) or wanted.package.key != given.package.key:
        return False
    ours, theirs = split_purl(purl).qualifiers, split_purl(given_purl).qualifiers
    qualifiers_fit = all(
        theirs.get(key, value if key in _OFTEN_LEFT_OUT else None) == value
        for key, value in ours.items()
        if key not in _NO_PART_OF_THE_NAME
    )
    version = given.version
    # People and tools leave the epoch out, and no distribution has two builds that differ only in their epochs.
    if version and wanted.version and ":" not in wanted.version and scheme_of(given.package.key) in ("deb", "rpm"):
        version = without_epoch(version)
    is_same_version = not wanted.version or _is_same_build(scheme_of(given.package.key), wanted.version, version)
    return qualifiers_fit and is_same_version and wanted.package.release in ("", given.package.release)


def _is_same_build(scheme: str, wanted: str, given: str | None) -> bool:
    """Tells whether two versions are the same build.

    SemVer's order ignores what follows a `+`, but that part distinguishes builds, so it is compared too.
    """
    if not given or wanted == given:
        return wanted == given
    key = sort_key(scheme, wanted)
    return key is not None and key == sort_key(scheme, given) and wanted.partition("+")[2] == given.partition("+")[2]


def _is_among(scheme: str, version: str | None, versions: str | None) -> bool:
    if not versions or versions in ("*", "vers:all/*"):
        return True
    if not versions.startswith(("vers:", "<", ">")):
        return _is_same_build(scheme, versions, version)
    key = sort_key(scheme, version) if version else None
    return key is not None and Timeline(text_spans(scheme, versions, AFFECTED)).at(key) == AFFECTED
