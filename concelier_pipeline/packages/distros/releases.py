"""Normalises the names of distributions' releases.

A release is a base (`12`, `22.04`, `3.18`, `9`), then after a colon any variant of it, such as `18.04:pro:fips`.
"""

import re

_CODENAMES = {
    "debian": {
        "wheezy": "7", "jessie": "8", "stretch": "9", "buster": "10", "bullseye": "11", "bookworm": "12",
        "trixie": "13", "forky": "14", "duke": "15", "unstable": "sid", "sid": "sid",
    },
    "ubuntu": {
        "precise": "12.04", "trusty": "14.04", "xenial": "16.04", "bionic": "18.04", "focal": "20.04",
        "groovy": "20.10", "hirsute": "21.04", "impish": "21.10", "jammy": "22.04", "kinetic": "22.10",
        "lunar": "23.04", "mantic": "23.10", "noble": "24.04", "oracular": "24.10", "plucky": "25.04",
        "questing": "25.10", "resolute": "26.04",
    },
    "alpine": {"edge": "edge"},
    "opensuse": {"tumbleweed": "tumbleweed"},
    "alpaquita": {"stream": "stream"},
    "bellsoft-hardened-containers": {"stream": "stream"},
    # Red Hat's hardened images are one rolling release. The number in `hummingbird-20251124` is only a date.
    "redhat": {"hummingbird": "hummingbird"},
}  # fmt: skip
# These distributions count a point release (Debian 12.4, AlmaLinux 9.3) as its major release.
_BY_MAJOR = {"debian", "redhat", "almalinux", "rocky-linux", "centos", "oracle", "fedora", "mageia", "azure-linux"}
ROLLING = {"wolfi", "chainguard", "minimos", "echo", "cleanstart"}

_WORDS = re.compile(r"[a-z]+")
_NUMBER = re.compile(r"(\d+)(?:(?:\.| sp)(\d+))?")
_RPM_TAG = re.compile(r"[.+_](?:el|fc|mga|azl|cm)(\d+)")
_HUMMINGBIRD_TAG = re.compile(r"\.hum\d")
_AZURE_TAG = re.compile(r"\.(?:azl|cm)\d+$")
_DEBIAN_TAG = re.compile(r"[+~]deb(\d+)u\d")
_BASE = re.compile(r"[\d.]+|sid|edge|tumbleweed|stream|hummingbird")
_PLATFORM = re.compile(r"enterprise[ _]linux\D{0,80}(\d+)")


def base_release(distribution: str, text: str) -> str:
    """Returns the base release in text such as `debian-12`, `bookworm` or `v3.18.4`, or "" if the text has none."""
    if distribution in ROLLING:
        return ""
    text = text.lower()
    codenames = _CODENAMES.get(distribution, {})
    for word in _WORDS.findall(text):
        if word in codenames:
            return codenames[word]
    if not (number := _NUMBER.search(text)):
        return ""
    major, minor = number.groups()
    return major if minor is None or distribution in _BY_MAJOR else f"{major}.{minor}"


def codename_of(distribution: str, release: str) -> str:
    """Returns `bookworm` for Debian's 12, and the release itself where it has no other name."""
    names = _CODENAMES.get(distribution, {})
    return release if release in names else next((name for name in names if names[name] == release), release)


def ecosystem_release(distribution: str, suffix: str) -> str:
    """Returns the release that `suffix` names. The suffix is what follows the first colon of an OSV ecosystem."""
    parts = [part for part in suffix.lower().split(":") if part and part != "lts"]
    if not parts or distribution in ROLLING:
        return ""
    if distribution == "redhat" and parts[0] not in ("enterprise_linux", "hummingbird"):
        # A layered product has its own version number. The release that the product runs on comes last, as in `el8`.
        is_extension = parts[0].startswith(("rhel_", "enterprise_linux")) and not re.fullmatch(r"el\d+", parts[-1])
        runs_on = parts[1:2] if is_extension else parts[2:]
        return ":".join([base_release(distribution, " ".join(runs_on)), *parts])
    base = base_release(distribution, suffix)
    if distribution == "ubuntu":
        return ":".join([base, *(part for part in parts if not base_release(distribution, part))])
    # Each of openEuler's service packs has its own builds and errata.
    if distribution == "openeuler" and (service_pack := re.search(r"sp\d+", suffix.lower())):
        return f"{base}:{service_pack[0]}"
    return base or ":".join(["", *parts])


def tagged_release(kind: str, version: str) -> str:
    """Returns the release that a version was built for, if its tag says so, as in `1.2-3.el9` or `1.2-3+deb12u1`."""
    if kind == "rpm" and _HUMMINGBIRD_TAG.search(version):
        return "hummingbird"
    pattern = {"rpm": _RPM_TAG, "deb": _DEBIAN_TAG}.get(kind)
    tags = set(pattern.findall(version)) if pattern else set()
    return tags.pop() if len(tags) == 1 else ""


def without_azure_tag(version: str) -> str:
    """Removes a tag such as `.azl3`. Azure Linux's builds end in that tag, but its records mostly leave it out."""
    return _AZURE_TAG.sub("", version)


def stated_base(kind: str, release: str, versions: list[str]) -> str:
    """Returns the base of an entry's release, or "" if it is not known. In CSAF, the release is a platform's name."""
    if _BASE.fullmatch(base := release.partition(":")[0]):
        return base
    tags = {tagged_release(kind, version) for version in versions} - {""} or set(_PLATFORM.findall(release.lower()))
    return tags.pop() if len(tags) == 1 else ""


def variant_of(release: str) -> str:
    """Returns the part of a release that follows the base. For a CSAF platform, the whole name is the variant."""
    base, _, variant = release.partition(":")
    return variant if not base or _BASE.fullmatch(base) else release
