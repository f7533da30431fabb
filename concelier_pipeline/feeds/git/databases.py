"""Knows where the public advisory databases keep their records in git."""

from typing import NamedTuple

from concelier_pipeline.model.errors import UsageError


class RepositoryAddress(NamedTuple):
    # A path or a URL. It may hold a credential, so it is never stored in a tenant or shown.
    url: str
    # Empty for the repository's default branch.
    branch: str = ""
    # The folder, or the one file, that holds the advisories. Empty for the whole repository.
    folder: str = ""

    def __repr__(self) -> str:
        return f"RepositoryAddress(branch={self.branch!r}, folder={self.folder!r})"


def _on_github(repository: str, folder: str, branch: str = "") -> RepositoryAddress:
    return RepositoryAddress(f"https://github.com/{repository}.git", branch, folder)


PUBLIC_DATABASES = {
    "almalinux": _on_github("AlmaLinux/osv-database", "advisories"),
    "azurelinux": _on_github("microsoft/AzureLinuxVulnerabilityData", "osv"),
    "bellsoft": _on_github("bell-sw/osv-database", "BELL-CVE"),
    "bitnami": _on_github("bitnami/vulndb", "data"),
    "cleanstart": _on_github("cleanstart-dev/cleanstart-security-advisories", "advisories"),
    "cve": _on_github("CVEProject/cvelistV5", "cves"),
    "drupal": _on_github("DrupalSecurityTeam/drupal-advisory-database", "advisories"),
    "ghsa": _on_github("github/advisory-database", "advisories/github-reviewed"),
    "go": _on_github("golang/vulndb", "data/osv"),
    "haskell": _on_github("haskell/security-advisories", "", "generated/osv-export"),
    "julia": _on_github("JuliaLang/SecurityAdvisories.jl", "", "generated/osv"),
    "kev": _on_github("cisagov/kev-data", "known_exploited_vulnerabilities.json"),
    "malicious-packages": _on_github("ossf/malicious-packages", "osv"),
    "opam": _on_github("ocaml/security-advisories", "", "generated-osv"),
    "oss-fuzz": _on_github("google/oss-fuzz-vulns", "vulns"),
    "psf": _on_github("psf/advisory-database", "advisories"),
    "pypa": _on_github("pypa/advisory-database", "vulns"),
    "r": _on_github("RConsortium/r-advisory-database", "vulns"),
    "rustsec": _on_github("rustsec/advisory-db", "crates", "osv"),
    "ubuntu": _on_github("canonical/ubuntu-security-notices", "osv"),
}


def public_address(name: str) -> str:
    if name not in PUBLIC_DATABASES:
        known = ", ".join(PUBLIC_DATABASES)
        raise UsageError(f"say where the repository is: {name}=PATH or {name}=URL. These need no address: {known}")
    return PUBLIC_DATABASES[name].url


def split_address(text: str) -> RepositoryAddress:
    """Reads `URL`, `URL#BRANCH`, `URL#BRANCH:FOLDER` or `URL#:FOLDER`."""
    url, _, fragment = text.partition("#")
    branch, _, folder = fragment.partition(":")
    return RepositoryAddress(url, branch, folder.strip("/"))
