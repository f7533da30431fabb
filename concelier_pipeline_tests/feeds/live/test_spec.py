from pathlib import Path

import httpx
import pytest

from concelier_pipeline.feeds.live import nvd
from concelier_pipeline.feeds.live.spec import FeedSpec, parse_feeds
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.settings import Settings, TenantSettings
from concelier_pipeline.stages.fetch.choice import chosen_feeds, withholding_addresses
from concelier_pipeline.stages.fetch.stage import base_of

HOME = Path("/srv/home")


@pytest.mark.parametrize(
    ("name", "base"),
    [
        ("osv:Red Hat", "https://storage.googleapis.com/osv-vulnerabilities/"),
        ("cve", "https://github.com/CVEProject/cvelistV5/releases/download/"),
        ("nvd", "https://services.nvd.nist.gov/rest/json/cves/2.0"),
        ("kev", "https://www.cisa.gov/sites/default/files/feeds/known_exploited_vulnerabilities.json"),
        ("csaf:redhat", "https://security.access.redhat.com/data/csaf/v2/advisories/"),
        ("csaf:example.com", "https://example.com/.well-known/csaf/provider-metadata.json"),
    ],
)
def test_default_addresses(name, base):
    assert base_of(parse_feeds([name], HOME)[name]) == base


def test_nvd_has_its_files_on_another_host():
    assert nvd.endpoints(httpx.URL(nvd.API)) == (["https://nvd.nist.gov/feeds/json/cve/2.0/"], nvd.API)


def test_a_path_is_a_base_too():
    assert parse_feeds(["folder:own=a b"], HOME) == {"folder:own": FeedSpec("folder:own", "file:///srv/home/a%20b")}


@pytest.mark.parametrize(
    "text",
    [
        "",
        "ghsa",
        "kev:x",
        "osv:../x",
        "csaf",
        "csaf:nobody",
        "csaf=/srv",
        "csaf:Upper=/srv",
        "folder:=/srv",
        "osv:",
        "folder:own",
        "kev=",
        "folder:own=https://a.example",
        "https://ann:hush@a.example/?a=b",
        "kev=ftp://ann:hush@a.example",
        "kev=ann:hush@a.example",
        "kev=https://ann:hush/1@a.example",
        "kev=https://ann:12/hush@a.example",
    ],
)
def test_wrong_feeds_are_refused_without_their_password(text):
    with pytest.raises(UsageError) as refusal:
        [base_of(spec) for spec in parse_feeds([text], HOME).values()]
    assert "hush" not in str(refusal.value)


def test_one_feed_has_one_address():
    assert len(parse_feeds(["kev", "KEV"], HOME)) == 1
    with pytest.raises(UsageError, match="twice"):
        parse_feeds(["kev", "kev=https://a.example"], HOME)


def test_a_run_names_feeds_and_never_falls_back_from_a_withheld_address():
    settings = Settings(HOME, tenants={"a": TenantSettings(("kev=https://listed.example", "cve"))})
    assert [spec.name for spec in chosen_feeds(settings, "a", [])] == ["kev", "cve"]
    with withholding_addresses(parse_feeds(["kev", "nvd=https://given.example"], HOME)) as names:
        assert names == ["kev", "nvd=***"]
        chosen = chosen_feeds(settings, "a", names)
    assert [spec.base for spec in chosen] == ["https://listed.example", "https://given.example"]
    with pytest.raises(UsageError, match="holds no feed's address"):
        chosen_feeds(settings, "a", names)
