"""Names a binary package's source package, and detects a binary whose source package is not named.

Most distributions file a flaw under the source package, so such a binary would wrongly look clean.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Literal

from concelier_pipeline.packages.databases import DATABASES
from concelier_pipeline.packages.identity.package import DISTRIBUTION_TYPES, ecosystem_of
from concelier_pipeline.packages.identity.purl_query import PackageQuery, without_epoch

# Among this many of a distribution's packages, some always have a source package of another name.
_MANY_PACKAGES = 10
_LIKE_A_BINARY = re.compile(
    r"lib.+|py(thon)?3?-.+|.+-(libs?|dev(el)?|bin|common|core|base|data|doc|utils|tools|client|server|minimal|bundle)\d*"
)
# Matches the places in a binary's name where its source's name may end: `git` in `git-man`, `zlib` in `zlib1g`.
_END_OF_SOURCE = re.compile(r"(?<=\w\w)(?=[-_])|(?<=[a-z]{2})(?=\d)")
_MOST_TRIED = 4


def source_package_of(query: PackageQuery) -> str | None:
    """Returns `name@version` of the source package of a deb, rpm or apk package, and None for any other package."""
    kind = query.package.key.partition(":")[0]
    if kind not in DISTRIBUTION_TYPES:
        return None
    key, version = query.source.key, query.source.version
    # The name of a source RPM has no epoch, so a binary that shares its source's name must lose its epoch too.
    version = without_epoch(version) if version and kind == "rpm" else version
    return "@".join(filter(None, (key.rpartition("/")[2], version)))


class PurlList:
    """Holds the packages of one SBOM, or the purls that the user typed.

    Whether a list names source packages is judged for each list.
    """

    def __init__(self, queries: Collection[PackageQuery], is_sbom: bool) -> None:
        self.is_sbom = is_sbom
        self._counts = Counter(ecosystem_of(query.package.key) for query in queries)
        self._naming = {
            ecosystem_of(query.package.key) for query in queries if query.source_named or query.sources_listed
        }

    def seems_to_omit_source(self, query: PackageQuery) -> bool:
        """Tells, from the list alone, whether a package seems to be a binary whose source package is not named."""
        key = query.package.key
        is_naming = ecosystem_of(key) in self._naming
        if key.partition(":")[0] not in DISTRIBUTION_TYPES or query.source_named or (self.is_sbom and is_naming):
            return False
        is_one_of_many = self._counts[ecosystem_of(key)] >= _MANY_PACKAGES and not is_naming
        return is_one_of_many or bool(_LIKE_A_BINARY.fullmatch(key.rpartition("/")[2]))

    def lacks_source(
        self, query: PackageQuery, is_named: bool, sources: Collection[str], has_records: Callable[[list[str]], bool]
    ) -> Literal["no", "maybe", "likely"]:
        """Tells whether the package may be a binary whose flaws are filed under a source package that is not named.

        `is_named` says that some record names the package. `sources` are the sources of the tenant's records on the
        package's distribution. `has_records` tells whether any of the given package keys has a record.
        """
        ecosystem = ecosystem_of(query.package.key)
        if not (database := DATABASES.get(ecosystem)) or query.source_named:
            return "no"
        has_others = database.others_by_source and not set(sources) <= set(database.prefixes)
        if not (has_others or (database.by_source and not is_named)):
            return "no"
        # An SBOM tool that names source packages omits the name only where it equals the binary package's name.
        if self.is_sbom and ecosystem in self._naming:
            return "no"
        if self.seems_to_omit_source(query):
            return "likely"
        start, _, name = query.package.key.rpartition("/")
        shorter = [f"{start}/{name[: end.start()]}" for end in _END_OF_SOURCE.finditer(name)]
        if shorter and has_records(shorter[:_MOST_TRIED]):
            return "likely"
        return "no" if is_named else "maybe"
