"""Lists whom to credit for each source's records, and on which terms the records are published."""

_BY, _BY_SA = "CC-BY-4.0", "CC-BY-SA-4.0"
_CVE_TERMS = "the CVE Terms of Use, https://www.cve.org/Legal/TermsOfUse. Copyright The MITRE Corporation"
_NVD = "This product uses data from the NVD API but is not endorsed or certified by the NVD"

# The keys are the prefixes of record ids or, for records that are not in OSV format, the names of sources.
_CREDITS = {
    ("alsa", "alba", "alea"): ("AlmaLinux OS", "MIT"),
    ("alpine",): ("Alpine Linux, as converted by OSV.dev", _BY_SA),
    ("bit",): ("Bitnami Vulnerability Database", "Apache-2.0"),
    ("curl",): ("The curl project", "the curl licence"),
    ("cve",): ("The CVE Program and its CNAs; in part as converted by OSV.dev", f"{_CVE_TERMS}. {_NVD}"),
    ("debian", "dsa", "dla", "dtsa"): ("Debian Security Tracker, as converted by OSV.dev", "none stated"),
    ("drupal",): ("Drupal Security Team", "MIT"),
    ("eef",): ("Erlang Ecosystem Foundation", _BY),
    ("epss",): ("FIRST's Exploit Prediction Scoring System, https://www.first.org/epss", "free to use, with credit"),
    ("ghsa",): ("GitHub Advisory Database, https://github.com/advisories", _BY),
    ("go",): ("Go Vulnerability Database, by the Go Authors", _BY),
    ("hsec",): ("Haskell Security Response Team", "CC0-1.0"),
    ("kev",): ("CISA's Known Exploited Vulnerabilities Catalog", "CC0-1.0"),
    ("mal",): ("OpenSSF Malicious Packages", "Apache-2.0"),
    ("nvd",): ("NIST's National Vulnerability Database", f"{_CVE_TERMS}. {_NVD}"),
    ("psf",): ("Python Software Foundation", _BY),
    ("pysec",): ("Python Packaging Advisory Database", _BY),
    ("rhsa", "rhba", "rhea", "csaf-redhat.com"): ("Red Hat, Inc., https://access.redhat.com/security/data", _BY),
    ("rsec",): ("R Consortium", "Apache-2.0"),
    ("rustsec",): ("RustSec Advisory Database", f"CC0-1.0, or {_BY} where a record says so"),
    ("ubuntu", "usn", "lsn"): ("Canonical Ltd.", _BY_SA),
}
_BY_NAME = {name: credit for names, credit in _CREDITS.items() for name in names}


def has_known_publisher(name: str) -> bool:
    return name in _BY_NAME


def credit_for(name: str) -> tuple[str, str]:
    """Returns the publisher and the licence for an id prefix or a source."""
    return _BY_NAME.get(name, (name, "not known; ask the publisher, or see https://google.github.io/osv.dev/data/"))
