"""Gives one record's verdict on a product that is queried by its CPE."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from concelier_pipeline.model.observation import Affected, Configuration, Statements
from concelier_pipeline.packages.distros.parallel_lines import BuildLine, KnownLines
from concelier_pipeline.packages.identity.cpes import ANY, NA, Cpe, parse_cpe
from concelier_pipeline.packages.identity.package import Package
from concelier_pipeline.packages.identity.purl_query import Lookup, PackageQuery
from concelier_pipeline.packages.ranges.cpe_configurations import Surroundings, attributes_fit, configuration_states
from concelier_pipeline.packages.ranges.statements import spelled_versions
from concelier_pipeline.packages.ranges.timeline import AFFECTED, UNAFFECTED
from concelier_pipeline.packages.ranges.verdicts import Judgement, PackageStatement, verdict_for
from concelier_pipeline.packages.versions.cpe_versions import joined
from concelier_pipeline.packages.versions.schemes import CPE_SCHEME, in_order

_KEY_START = f"{CPE_SCHEME}:"


def product_key(cpe_key: str) -> str:
    """Returns the key under which the matcher looks a product up. It takes the place of a package key."""
    return _KEY_START + cpe_key


def cpe_key_in(key: str) -> str | None:
    """Returns the `Cpe.key` in a product's key, or None if this is a package's key."""
    return key.removeprefix(_KEY_START) if key.startswith(_KEY_START) else None


class ProductQuery(PackageQuery, frozen=True, gc=False, kw_only=True):
    """Holds one component's CPEs. SBOM tools guess CPEs, so a record may know the component under any of them."""

    cpes: tuple[Cpe, ...]
    surroundings: Surroundings

    def upgraded(self, old: str, new: str) -> "ProductQuery":
        return product_query([cpe._replace(version=new.lower(), update=ANY) for cpe in self.cpes], self.surroundings)


def product_query(cpes: Sequence[Cpe], surroundings: Surroundings) -> ProductQuery:
    lookups = tuple({cpe.key: Lookup(product_key(cpe.key), _version_of(cpe)) for cpe in cpes}.values())
    package = Package(None, lookups[0].key, "")
    return ProductQuery(package, lookups[0].version, lookups, cpes=tuple(cpes), surroundings=surroundings)


def _version_of(cpe: Cpe) -> str | None:
    return None if cpe.version in (ANY, NA) else joined(cpe).version


def _names(names: Iterable[str], cpe_key: str) -> list[Cpe]:
    return [cpe for name in names if (cpe := parse_cpe(name)) and cpe.key == cpe_key]


def statements_about(statements: Statements, cpe_key: str) -> Statements | None:
    """Returns the part of a record's statements that calls the product vulnerable, or None if no part does.

    If a record has configurations for the product, its listed versions are left out, as configurations are more exact.
    """
    configurations = tuple(
        configuration
        for configuration in statements.configurations
        if _names((match.criteria for match in configuration.vulnerable), cpe_key)
    )
    if configurations:
        return Statements(configurations=configurations)
    entries = tuple(entry for entry in statements.affected if _names(entry.cpes, cpe_key))
    return Statements(affected=entries) if entries else None


class ProductStatement:
    """Holds one record's statements about one product. It has the same interface as `PackageStatement`."""

    def __init__(self, cpe_key: str, statements: Statements) -> None:
        self._cpe_key = cpe_key
        self._configurations: Sequence[Configuration] = statements.configurations
        self.entries: Sequence[Affected] = statements.affected
        # Compiled statements, keyed by the positions of the entries that each statement is made from.
        self._statements: dict[tuple[int, ...], PackageStatement] = {}
        # Only a distribution's packages have parallel lines of builds.
        self.lines: dict[BuildLine, list[Affected]] = {}

    def spelled_versions(self) -> list[str]:
        """Returns the text of every version at which the verdict on the product can change."""
        versions = spelled_versions(self.entries)
        for match in (match for configuration in self._configurations for match in configuration.vulnerable):
            for cpe in _names([match.criteria], self._cpe_key):
                versions += filter(None, (_version_of(cpe), *match.bounds.values()))
        return versions

    def judge(self, query: PackageQuery, lookup: Lookup, known: KnownLines) -> Judgement | None:
        """Returns the most severe verdict on any of the query's CPEs, or None.

        None means that no CPE of the record fits the query's CPEs, for example because they differ in the field
        `edition` or `target_sw`.
        """
        assert isinstance(query, ProductQuery)
        judgements = (
            self._by_configurations(cpe, query) if self._configurations else self._by_entries(cpe, query, known)
            for cpe in query.cpes
            if cpe.key == self._cpe_key
        )
        return max(filter(None, judgements), key=lambda judgement: judgement.gravity, default=None)

    def _by_configurations(self, asked: Cpe, query: ProductQuery) -> Judgement:
        def surroundings(cpe_key: str) -> Sequence[Cpe]:
            return [asked] if cpe_key == asked.key else query.surroundings(cpe_key)

        found = [pair for stated in self._configurations for pair in configuration_states(stated, asked, surroundings)]
        state = max(state for state, _ in found)
        fixes = in_order(CPE_SCHEME, {fix for _, fixes in found for fix in fixes})
        return Judgement(verdict_for(state), fixes, state.reason or None, _version_of(asked))

    def _by_entries(self, asked: Cpe, query: ProductQuery, known: KnownLines) -> Judgement | None:
        """Judges the versions that the record lists beside the product's CPEs, exactly as a package's are judged.

        The version inside such a CPE is often only where the range starts, so it plays no part.
        """
        fits = [
            max(attributes_fit(named._replace(update=ANY), asked) for named in _names(entry.cpes, asked.key))
            for entry in self.entries
        ]
        lookup = Lookup(product_key(asked.key), _version_of(asked))

        def judged(positions: tuple[int, ...]) -> Judgement | None:
            if positions and positions not in self._statements:
                self._statements[positions] = PackageStatement([self.entries[at] for at in positions], lookup.key)
            return self._statements[positions].judge(query, lookup, known) if positions else None

        possible = judged(tuple(at for at, fit in enumerate(fits) if fit != UNAFFECTED))
        doubt = next((fit.reason for fit in fits if fit.reason), None)
        if not (doubt and possible and possible.verdict == "affected"):
            return possible
        certain = judged(tuple(at for at, fit in enumerate(fits) if fit == AFFECTED))
        is_certain = certain and certain.verdict == "affected"
        return possible if is_certain else replace(possible, verdict="unknown", reason=doubt)
