"""Lists the advisory databases that set out to cover an ecosystem.

Finding no record for a package means something only if such a database covers the package's ecosystem.
"""

from collections.abc import Iterable
from typing import NamedTuple

from concelier_pipeline.model.observation import Affected, Observation
from concelier_pipeline.packages.identity.package import ecosystem_of


class Database(NamedTuple):
    # OSV's name for the ecosystem, which is also the name of its feed.
    osv_name: str
    # The prefixes of the database's record ids, in lower case.
    prefixes: tuple[str, ...]
    # If a snapshot has fewer records of this ecosystem, and they are a small share of the snapshot, they do not count
    # as the database. The number is far below the size of the real database, and far above what anyone picks by hand.
    least_records: int = 100
    # Whether the records name only a distribution's source packages, and not the binaries built from them.
    by_source: bool = False
    # Whether the publisher's other records, such as VEX, may name only the source package, although its errata name
    # every binary.
    others_by_source: bool = False


_SMALL = 5

# The keys are ecosystems: the purl type and, for a distribution's packages, also the distribution.
DATABASES = {
    "pypi": Database("PyPI", ("pysec", "ghsa")),
    "npm": Database("npm", ("ghsa",)),
    "maven": Database("Maven", ("ghsa",)),
    "golang": Database("Go", ("go", "ghsa")),
    "cargo": Database("crates.io", ("rustsec", "ghsa")),
    "gem": Database("RubyGems", ("ghsa",)),
    "nuget": Database("NuGet", ("ghsa",)),
    "composer": Database("Packagist", ("ghsa",)),
    "bitnami": Database("Bitnami", ("bit",)),
    "hex": Database("Hex", ("ghsa", "eef"), _SMALL),
    "pub": Database("Pub", ("ghsa",), _SMALL),
    "swift": Database("SwiftURL", ("ghsa",), _SMALL),
    "githubactions": Database("GitHub Actions", ("ghsa",), _SMALL),
    "hackage": Database("Hackage", ("hsec",), _SMALL),
    "cran": Database("CRAN", ("rsec",), _SMALL),
    "julia": Database("Julia", ("jlsec",), _SMALL),
    "opam": Database("opam", ("osec",), _SMALL),
    # These three vendors publish records about their rebuilds of other ecosystems' packages.
    "echo": Database("Echo", ("echo",)),
    "root": Database("Root", ("root",)),
    "tuxcare": Database("TuxCare", ("clsa",)),
    # OSV's export used to give Debian's and Alpine's records under the CVE's own id.
    "deb/debian": Database("Debian", ("debian", "dsa", "dla", "dtsa", "cve"), by_source=True),
    "apk/alpine": Database("Alpine", ("alpine", "cve"), by_source=True),
    "deb/ubuntu": Database("Ubuntu", ("ubuntu", "usn", "lsn")),
    "deb/echo": Database("Echo", ("echo",), by_source=True),
    "apk/wolfi": Database("Wolfi", ("cga",), by_source=True),
    "apk/chainguard": Database("Chainguard", ("cga",), by_source=True),
    "apk/minimos": Database("MinimOS", ("mini",), by_source=True),
    "apk/alpaquita": Database("Alpaquita", ("bell",), by_source=True),
    "apk/bellsoft-hardened-containers": Database("BellSoft Hardened Containers", ("bell",), by_source=True),
    "apk/cleanstart": Database("CleanStart", ("cleanstart",), by_source=True),
    "rpm/redhat": Database("Red Hat", ("rhsa", "rhba", "rhea"), others_by_source=True),
    "rpm/almalinux": Database("AlmaLinux", ("alsa", "alba", "alea")),
    "rpm/rocky-linux": Database("Rocky Linux", ("rlsa", "rxsa", "rlba", "rlea"), by_source=True),
    "rpm/suse": Database("SUSE", ("suse", "opensuse"), by_source=True),
    "rpm/opensuse": Database("openSUSE", ("suse", "opensuse"), by_source=True),
    "rpm/mageia": Database("Mageia", ("mgasa",), by_source=True),
    "rpm/openeuler": Database("openEuler", ("oesa",), by_source=True),
    "rpm/azure-linux": Database("Azure Linux", ("azl",), by_source=True),
}
# Purl types for things that no package manager installs, so that no database could cover them.
NO_ECOSYSTEM = frozenset(
    {
        "generic",
        "oci",
        "docker",
        "file",
        "git",
        "github",
        "gitlab",
        "bitbucket",
        "huggingface",
        "mlflow",
        "swid",
        "rpmmod",
    }
)


def ecosystem_name(entry: Affected) -> str | None:
    """Returns OSV's name for the entry's ecosystem, without a release, whichever format the entry is from.

    Returns None for a product that is no package.
    """
    ecosystem = ecosystem_of(entry.key or "")
    if database := DATABASES.get(ecosystem):
        return database.osv_name
    return (entry.ecosystem or "").partition(":")[0] or ecosystem or None


def ecosystems_of(entries: Iterable[Affected]) -> tuple[str, ...]:
    return tuple(sorted(set(filter(None, map(ecosystem_name, entries)))))


def id_prefix(record: Observation) -> str:
    """Returns the prefix of the record's id, which identifies the database even if `--source` renamed the source."""
    return record.source if record.format == "lnm" else record.advisory_id.partition("-")[0].lower()


def is_malware_notice(advisory_id: str, title: str | None) -> bool:
    """Tells whether an advisory calls a package malicious. OpenSSF's ids say so, and so do GitHub's titles."""
    return advisory_id.upper().startswith("MAL-") or (title or "").startswith("Malware in ")


def is_of_database(record: Observation, ecosystem: str) -> bool:
    """Tells whether the record belongs to a database that covers the ecosystem.

    CVE records, malware notices and in-house records name a package here and there, but do not cover an ecosystem.
    """
    database = DATABASES.get(ecosystem)
    if not database or record.format not in ("osv", "lnm", "csaf"):
        return False
    if record.format == "csaf":
        # A distribution's vendor lists all its RPMs, but only those libraries that its products happen to bundle.
        return ecosystem.startswith("rpm/")
    return id_prefix(record) in database.prefixes and not is_malware_notice(record.advisory_id, record.title)
