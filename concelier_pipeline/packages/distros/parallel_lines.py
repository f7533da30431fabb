"""Works out which of a distribution's parallel lines of builds a package belongs to.

One release ships a package several times: in module streams, for extended support, in layered products, for FIPS.
No update leads from one line to another, so a fix in one says nothing of the others.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from concelier_pipeline.packages.distros.releases import variant_of
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery, without_epoch

_EXTENDED_SUPPORT = re.compile(r"(?:rhel|enterprise_linux)_(?:eus|aus|tus|e4s|mission)\w*:\d+\.(\d+)")
# These variants continue a release's main line past its end of life.
_CONTINUATIONS = re.compile(r"pro|rhel_els(:.*)?")
_SPECIAL_BUILDS = ("fips", "realtime", "bluefield")
# Matches the tag of a layered product's build, as in `1.el8sat` or `1.rhaos4.14.el9`.
_PRODUCT_TAG = re.compile(r"rhaos\d+\.\d+|(?<=\.el)\d+(?:_\d+)?([a-z]{2,})")
_MINOR_TAG = re.compile(r"el\d+_(\d+)|module[+_]el\d+\.(\d+)")
_SERVICE_PACK = re.compile(r"\.oe\d+(sp\d+)?")
_STEPS = re.compile(r"\d+|[a-zA-Z]+")

_WHICH_STREAM = "the verdict depends on the module stream, which the purl or the erratum does not name"
_WHICH_PRODUCT = "the verdict depends on which product the package came with"


class BuildLine(NamedTuple):
    """Describes the line of builds that some of a record's entries are about."""

    release: str
    # The release without its variant. Empty if that cannot be determined.
    base: str
    streams: tuple[str, ...] = ()
    # For an RPM erratum: the builds that it names as the fix, which are all of one upstream version.
    fixes: tuple[str, ...] = ()

    @property
    def modular(self) -> bool:
        return bool(self.streams) or any(".module" in fix for fix in self.fixes)

    @property
    def is_main(self) -> bool:
        variant = variant_of(self.release)
        return not variant or bool(_CONTINUATIONS.fullmatch(variant)) or variant.startswith("sp")


class Rank(IntEnum):
    """Says how certain it is that a build belongs to a line."""

    POSSIBLE = 1
    MAIN = 2
    MARKED = 3
    THE_VERY_FIX = 4


class Fit(NamedTuple):
    rank: Rank
    # The line's name, which is the same for all entries about that line.
    name: str
    # Set if the build may not belong to this line. An "affected" verdict then becomes unknown, with this reason.
    doubt: str = ""
    may_accuse: bool = True
    may_clear: bool = True


class KnownLines:
    """Holds the build lines that all of a tenant's records give for one package."""

    def __init__(self, lines: Iterable[BuildLine]) -> None:
        self.main_bases: set[str] = set()
        # For each base release, the streams without their module's name. An erratum that names no stream adds "".
        self.streams: dict[str, set[str]] = defaultdict(set)
        for line in lines:
            if line.is_main:
                self.main_bases.add(line.base)
            if line.modular:
                self.streams[line.base].update([stream.partition(":")[2] for stream in line.streams] or [""])


def nearness(line: BuildLine, version: str) -> int:
    """Returns how many leading segments the version shares with the line's fix. Builds of one line share the most."""
    steps = _STEPS.findall(without_epoch(version))
    shared = (
        next((at for at, (a, b) in enumerate(zip(steps, other, strict=False)) if a != b), min(len(steps), len(other)))
        for other in (_STEPS.findall(without_epoch(fix)) for fix in line.fixes)
    )
    return max(shared, default=0)


def fit_of(line: BuildLine, query: PackageQuery, lookup: Lookup, known: KnownLines) -> Fit | None:
    """Returns how well the queried build fits the line, or None if the line does not apply to the build."""
    key, version = query.package.key, lookup.version or ""
    if not key.startswith("rpm:"):
        return _variant_fit(line, f"{key} {lookup.key} {version}".lower())
    same_stream = _is_same_stream(line, query, lookup, known)
    if same_stream is False:
        return None
    if key.startswith("rpm:redhat/"):
        fit = _red_hat_fit(line, query, version, known)
    elif key.startswith("rpm:openeuler/"):
        fit = _open_euler_fit(line, version)
    else:
        fit = _main_fit(line, version) if line.is_main else Fit(Rank.POSSIBLE, line.release)
    streams = "".join(f" {stream}" for stream in line.streams)
    if without_epoch(version) in map(without_epoch, line.fixes):
        return Fit(Rank.THE_VERY_FIX, (fit.name if fit else line.release) + streams)
    if fit and same_stream is None:
        fit = fit._replace(rank=Rank.POSSIBLE, doubt=_WHICH_STREAM)
    return fit and fit._replace(name=fit.name + streams)


def _variant_fit(line: BuildLine, build: str) -> Fit | None:
    """Fits a deb or apk build to a line by the release's variant. `build` has the package's names and its version."""
    variant = variant_of(line.release)
    if not variant:
        return Fit(Rank.MAIN, line.release)
    if special := [word for word in _SPECIAL_BUILDS if word in variant]:
        return Fit(Rank.MARKED, special[0]) if special[0] in build else None
    # A flaw that only Ubuntu Pro fixes is in the stock build too.
    return Fit(Rank.MARKED if variant == "pro" and re.search(r"esm\d", build) else Rank.POSSIBLE, line.release)


def _main_fit(line: BuildLine, version: str) -> Fit:
    """Fits a build to a main line, preferring the line whose fix has the same minor release tag as the build.

    A flaw that is fixed in the builds for 9.5, tagged `el9_5`, often gets another erratum when 9.6 comes out.
    """
    tags = [tag[1] if (tag := _MINOR_TAG.search(text)) else None for text in (version, *line.fixes[:1])]
    if len(tags) < 2 or not tags[1]:
        return Fit(Rank.MAIN, line.base)
    return Fit(Rank.MARKED if tags[0] == tags[1] else Rank.MAIN, f"{line.base}.{tags[1]}")


def _open_euler_fit(line: BuildLine, version: str) -> Fit:
    tag = _SERVICE_PACK.search(version)
    if tag and (tag[1] or "") != variant_of(line.release):
        return Fit(Rank.POSSIBLE, line.release, "the verdict depends on the service pack, and the build is of another")
    return Fit(Rank.MAIN, line.release)


def _product_tag(version: str) -> str:
    tag = _PRODUCT_TAG.search(version)
    return (tag[1] or tag[0]) if tag else ""


def _red_hat_fit(line: BuildLine, query: PackageQuery, version: str, known: KnownLines) -> Fit | None:
    variant, own_product = variant_of(line.release), _product_tag(version)
    if product := _product_tag(line.fixes[0] if line.fixes else ""):
        return Fit(Rank.MARKED, line.release) if product == own_product else None
    if extended := _EXTENDED_SUPPORT.match(variant):
        return _extended_support_fit(extended[1], line.base, query.minor_release, version)
    if line.is_main:
        return Fit(Rank.POSSIBLE, line.base, _WHICH_PRODUCT) if own_product else _main_fit(line, version)
    # From here on, the line is a layered product whose builds have no tag of their own.
    if own_product:
        return None if line.fixes else Fit(Rank.POSSIBLE, line.release, _WHICH_PRODUCT)
    if (line.base or query.package.release) in known.main_bases:
        return None
    # Add-ons such as Software Collections ship packages that no other line has.
    return Fit(Rank.POSSIBLE, line.release, "" if variant.startswith(("rhel_", "devtools")) else _WHICH_PRODUCT)


def _extended_support_fit(minor: str, base: str, system_minor: str, version: str) -> Fit | None:
    """Fits a build to an extended support line. The line for 9.2 continues from the builds tagged `el9_2`."""
    tag, name = _MINOR_TAG.search(version), f"{base}.{minor}"
    if tag and minor in tag.groups():
        # On a later system, a build with this tag is just an old build, and the main line has its fixes.
        return Fit(Rank.MARKED, name, may_accuse=system_minor in ("", minor))
    return Fit(Rank.POSSIBLE, name, may_clear=False) if system_minor == minor else None


def _starts_with(version: str, stream: str) -> bool:
    return re.match(rf"{re.escape(stream)}(?![0-9])", without_epoch(version)) is not None


def _is_same_stream(line: BuildLine, query: PackageQuery, lookup: Lookup, known: KnownLines) -> bool | None:
    """Tells whether the build is in the line's module stream. Returns None if that cannot be determined."""
    version = lookup.version or ""
    modular = bool(query.stream) or ".module" in version
    if not line.modular:
        # An in-house record may give a plain version, which holds for every line.
        return not (modular and line.release and (not line.fixes or "el" in line.fixes[0]))
    if not modular:
        return False if "-" in version else None
    streams = known.streams.get(line.base, set())
    if query.stream and line.streams:
        stream = query.stream.partition(":")[2]
        # Sister modules, such as `pki-core:10.6` and `pki-deps:10.6`, share their errata.
        if any(other.partition(":")[2] == stream for other in line.streams):
            return True
        # Streams that are not named after a version may share errata too: those of `idm:DL1` also fix `idm:client`.
        return False if stream[:1].isdigit() or stream in streams else None
    if (by_version := _is_same_stream_by_version(line, query, lookup, streams)) is not None:
        return by_version
    return True if len(streams - {""}) <= 1 else None


def _is_same_stream_by_version(
    line: BuildLine, query: PackageQuery, lookup: Lookup, known_streams: set[str]
) -> bool | None:
    """Infers from the build's version whether it is in the line's stream. Returns None if the version does not tell.

    Most streams are named after the version of their main package, as `postgresql:13` is.
    """
    verdicts = []
    for named in line.streams or filter(None, [query.stream]):
        module, _, stream = named.partition(":")
        if not stream[:1].isdigit():
            continue
        fix_fits = any(_starts_with(fix, stream) for fix in line.fixes)
        if lookup.key.rpartition("/")[2].startswith(module):
            version_fits = _starts_with(lookup.version or "", stream)
            if fix_fits if line.streams else version_fits:
                verdicts.append(fix_fits and version_fits)
        # The source package's version may tell the stream. For example, npm has versions of its own, but is built from
        # nodejs 20.
        for source in (other for other in query.lookups if other.key.rpartition("/")[2] == module and line.streams):
            if fitting := [known for known in known_streams if known and _starts_with(source.version or "", known)]:
                verdicts.append(stream in fitting)
    return any(verdicts) if verdicts else None
