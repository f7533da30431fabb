"""Whether what a VEX statement names is a given piece of software. In doubt it is not, since that would hide a flaw."""

from functools import lru_cache
from typing import NamedTuple

from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.model.vex import Software
from concelier_pipeline.packages.identity.cpes import ANY, Cpe, is_cpe, parse_cpe
from concelier_pipeline.packages.identity.images import Image, image_of, is_same_image
from concelier_pipeline.packages.identity.package import purl_version
from concelier_pipeline.packages.identity.purl_query import PackageQuery, parse_query
from concelier_pipeline.packages.identity.purls import is_purl, split_purl
from concelier_pipeline.packages.identity.spellings import Hints
from concelier_pipeline.packages.ranges.text_ranges import text_spans
from concelier_pipeline.packages.ranges.timeline import AFFECTED, Timeline
from concelier_pipeline.packages.versions.orders import UNORDERED, scheme_of, sort_key

# These are compared as the release, the version and the stream, or only tell how one tool found the package.
_NO_PART_OF_THE_NAME = frozenset({"distro", "epoch", "rpmmod", "modularitylabel", "upstream", "package-id"})
# Tools differ on whether they write these, so only another value counts against a match.
_OFTEN_LEFT_OUT = frozenset({"arch", "type"})


class Identity(NamedTuple):
    """All that is known of a component, or of what an SBOM describes."""

    purl: str | None = None
    hints: Hints = ()
    cpes: tuple[Cpe, ...] = ()
    name: str | None = None
    version: str | None = None
    # If it is a container image, all of its names.
    images: tuple[Image, ...] = ()


def identity_of(software: Software) -> Identity:
    cpes = filter(None, [parse_cpe(software.cpe or "")])
    # A plain `shop` may be anything, while `shop:2` and `acme/shop` are written as images are.
    may_be_image = software.purl or not {":", "/"}.isdisjoint(f"{software.name}{software.version}")
    images = filter(None, [image_of(software) if may_be_image else None])
    return Identity(software.purl, (), tuple(cpes), software.name, software.version, tuple(images))


@lru_cache(maxsize=1 << 14)
def _query(purl: str | None, hints: Hints = ()) -> PackageQuery | None:
    try:
        return parse_query(purl, hints) if purl else None
    except UsageError:
        return None


def stated_product(text: str) -> Software:
    """A purl, a CPE, or a name that may end in `@VERSION`."""
    if is_purl(text) or is_cpe(text):
        return Software(cpe=text) if is_cpe(text) else Software(purl=text)
    name, _, version = text.rpartition("@") if "@" in text[1:] and "://" not in text else (text, "", "")
    return Software(name=name, version=version or None)


def package_key(identity: Identity) -> str | None:
    return query.package.key if (query := _query(identity.purl, identity.hints)) else None


def keys_of(identity: Identity) -> set[str]:
    """What is named and what is given can be the same only if they share one of these."""
    keys = [package_key(identity), (identity.name or "").lower(), *(cpe.product for cpe in identity.cpes)]
    keys += [_generic_as_name(Software(identity.purl)).name]
    keys += [key for image in identity.images for key in (image.name, image.digest)]
    return set(filter(None, keys))


def names(software: Software, versions: str | None, given: Identity) -> bool:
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
        # A plain name may still be that of the program which an attested image holds.
        if software.purl or image.digest:
            return False
    if software.purl and (query := _query(given.purl, given.hints)):
        scheme, version = scheme_of(query.package.key), query.version or given.version
        limits = versions, None if purl_version(software.purl) else software.version
        is_named = _is_same_package(software.purl, given.purl or "", query) and _is_same_stream(software, query)
        return is_named and all(_is_among(scheme, version, limit) for limit in limits)
    if (wanted := parse_cpe(software.cpe or "")) and given.cpes:
        limits = versions, software.version if wanted.version == ANY else None
        same = (cpe for cpe in given.cpes if all(one in (ANY, other) for one, other in zip(wanted, cpe, strict=True)))
        return any(all(_is_among(UNORDERED, cpe.version, limit) for limit in limits) for cpe in same)
    is_same_name = bool(software.name) and str(software.name).lower() == (given.name or "").lower()
    return is_same_name and all(_is_among(UNORDERED, given.version, one) for one in (software.version, versions))


def _generic_as_name(software: Software) -> Software:
    """Grype calls what it scanned `pkg:generic/NAME@VERSION`, while Syft's SBOM gives only the name and the version."""
    if not (query := _query(software.purl)) or (parts := split_purl(software.purl or "")).type != "generic":
        return software
    if parts.qualifiers or parts.subpath:
        return software
    return software._replace(purl=None, name=parts.path.lower(), version=query.version or software.version)


def _is_same_stream(software: Software, given: PackageQuery) -> bool:
    """A version names one build, so its stream only must not differ. Without a version, the stream must be known."""
    wanted = _query(software.purl)
    stream = (wanted and wanted.stream) or software.stream
    if stream is None:
        return True
    if wanted and wanted.version:
        return not (stream and given.stream) or stream == given.stream
    is_in_unknown_stream = not given.stream and ".module" in (given.version or "")
    return stream == given.stream and not is_in_unknown_stream


def _is_same_package(purl: str, given_purl: str, given: PackageQuery) -> bool:
    if not (wanted := _query(purl)) or wanted.package.key != given.package.key:
        return False
    ours, theirs = split_purl(purl).qualifiers, split_purl(given_purl).qualifiers
    qualifiers_fit = all(
        theirs.get(key, value if key in _OFTEN_LEFT_OUT else None) == value
        for key, value in ours.items()
        if key not in _NO_PART_OF_THE_NAME
    )
    is_same_version = not wanted.version or _is_same(scheme_of(given.package.key), wanted.version, given.version)
    return qualifiers_fit and is_same_version and wanted.package.release in ("", given.package.release)


def _is_same(scheme: str, one: str, other: str | None) -> bool:
    """SemVer's order ignores what follows a `+`, but that tells one build from another."""
    if not other or one == other:
        return one == other
    key = sort_key(scheme, one)
    return key is not None and key == sort_key(scheme, other) and one.partition("+")[2] == other.partition("+")[2]


def _is_among(scheme: str, version: str | None, versions: str | None) -> bool:
    if not versions or versions in ("*", "vers:all/*"):
        return True
    if not versions.startswith(("vers:", "<", ">")):
        return _is_same(scheme, versions, version)
    key = sort_key(scheme, version) if version else None
    return key is not None and Timeline(text_spans(scheme, versions, AFFECTED)).at(key) == AFFECTED
