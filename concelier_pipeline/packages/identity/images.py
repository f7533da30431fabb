"""Tells whether two names mean the same container image.

One image may be `alpine:3.17`, `index.docker.io/library/alpine@sha256:…`, a `pkg:oci` purl or a `pkg:docker` purl.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from concelier_pipeline.model.vex import Software
from concelier_pipeline.packages.identity.purls import split_purl

_DOCKER_HUB = "docker.io"
_DOCKER_HUB_HOSTS = frozenset(
    {_DOCKER_HUB, "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com", "hub.docker.com"}
)
_DIGEST = re.compile(r"(?:sha256(?::|%3a))?([0-9a-f]{64})", re.IGNORECASE)
_REFERENCE = re.compile(r"(?P<path>(?:[\w.-]+(?::\d+)?/)?[\w./-]+)(?::(?P<tag>[\w.-]+))?(?:@(?P<digest>.+))?")
_SCHEME = re.compile(r"^(?:https?|oci|docker)://")


class Image(NamedTuple):
    """Holds one name of an image. A part that the name does not give is empty."""

    # The last segment of the repository: `alpine`.
    name: str = ""
    # The repository with its registry: `docker.io/library/alpine`.
    repository: str = ""
    tag: str = ""
    # The digest, written as `sha256:…`.
    digest: str = ""
    architecture: str = ""
    system: str = ""


def image_of(software: Software) -> Image | None:
    """Reads the purl, or else the name and version, as an image's name. Returns None if that is not possible."""
    image = _from_purl(software.purl) if software.purl else _from_reference(software.name or "")
    if not image and not software.purl and software.digest:
        image = Image()
    if image is None:
        return None
    # Syft gives the digest or the tag as the version.
    if software.version and not (image.digest and software.purl):
        image = _with_version(image, software.version)
    return image._replace(digest=image.digest or _digest(software.digest or "") or software.digest or "")


def is_same_image(wanted: Image, given: Sequence[Image]) -> bool:
    """Tells whether `wanted` means the image that has the `given` names.

    A digest names the content, so it decides alone, whichever registry the image was copied to. Without a digest,
    everything that `wanted` states must be known of the image: `pkg:oci/shop?tag=2` means `ghcr.io/acme/shop:2`, but it
    does not mean `ghcr.io/acme/shop`. One digest may cover the builds of several platforms, so the platforms must not
    differ either.
    """
    if any(_differ(wanted.architecture, name.architecture) or _differ(wanted.system, name.system) for name in given):
        return False
    if wanted.digest:
        return any(name.digest == wanted.digest for name in given)
    return any(
        name.name == wanted.name and wanted.repository in ("", name.repository) and wanted.tag in ("", name.tag)
        for name in given
    )


def _differ(first: str, second: str) -> bool:
    return bool(first and second) and first != second


def _digest(text: str) -> str:
    return f"sha256:{found[1].lower()}" if (found := _DIGEST.fullmatch(text)) else ""


def _with_version(image: Image, version: str) -> Image:
    """Adds a version to the image, as its digest or its tag.

    No tag has a colon, so a version with a colon is a digest, even if it is shortened or uses another algorithm.
    """
    if digest := _digest(version) or (version if ":" in version else ""):
        return image._replace(digest=image.digest or digest)
    return image._replace(tag=image.tag or version)


def _from_reference(text: str) -> Image | None:
    if digest := _digest(text):
        return Image(digest=digest)
    if not (found := _REFERENCE.fullmatch(_SCHEME.sub("", text))):
        return None
    repository = _with_registry(found["path"])
    image = Image(repository.rpartition("/")[2], repository, found["tag"] or "")
    return _with_version(image, found["digest"]) if found["digest"] else image


def _from_purl(purl: str) -> Image | None:
    try:
        parts = split_purl(purl)
    except ValueError:
        return None
    if parts.type not in ("oci", "docker") or parts.subpath:
        return None
    path, qualifiers = parts.path.lower(), parts.qualifiers
    address = _SCHEME.sub("", qualifiers.get("repository_url", "").lower()).strip("/")
    if address:
        # The purl specification ends the address with the image's name. Grype and Docker leave the name out.
        repository = _with_registry(address if address.endswith(f"/{path}") or address == path else f"{address}/{path}")
    else:
        # Only the `docker` type has a default registry.
        repository = _with_registry(path) if parts.type == "docker" or "/" in path else ""
    system, _, architecture = qualifiers.get("platform", "").partition("/")
    image = Image(
        name=path.rpartition("/")[2],
        repository=repository,
        tag=qualifiers.get("tag", ""),
        digest=_digest(qualifiers.get("digest", "")),
        architecture=qualifiers.get("arch") or architecture.partition("/")[0],
        system=qualifiers.get("os") or system,
    )
    return _with_version(image, parts.version) if parts.version else image


def _with_registry(path: str) -> str:
    """Adds the registry by Docker's rule.

    `alpine` becomes `docker.io/library/alpine`. A first segment with a dot already is a registry.
    """
    host, _, rest = path.lower().partition("/")
    if not rest or not ("." in host or ":" in host or host == "localhost"):
        host, rest = _DOCKER_HUB, path.lower()
    if host in _DOCKER_HUB_HOSTS:
        return f"{_DOCKER_HUB}/{rest}" if "/" in rest else f"{_DOCKER_HUB}/library/{rest}"
    return f"{host}/{rest}"
