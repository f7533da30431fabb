"""Sources that file one flaw under different packages."""

import pytest
from msgspec.structs import replace

from concelier_pipeline import Advisories
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline.stages.checks.conflicts import _supports_package_conflict
from concelier_pipeline_tests.support.linksets import built, naming
from concelier_pipeline_tests.support.matching import verdicts
from concelier_pipeline_tests.support.records import cve

A = cve(1)


def disputed(*records):
    return [claim.value for claim in built(*records).linkset.claims if claim.reason == "package-disagree"]


@pytest.mark.parametrize(
    ("ecosystem", "name", "other", "other_fix"),
    [
        ("PyPI", "heron", "heron-plugin-sql", "2.0.0"),
        ("PyPI", "heron", "herond", "2.0.0"),
        ("npm", "widget", "gadget", "3.0.0"),
        ("Maven", "org.quill:ink-core", "org.quill:ink-dom", "2.0.0"),
        ("Maven", "org.quill:quill", "org.other:paper", "2.0.0"),
        ("Go", "github.com/quill/quill", "github.com/quill/paper", "2.0.0"),
        ("Go", "example.org/tools/ink", "example.org/tools/paper", "2.0.0"),
    ],
)
def test_different_packages_conflict(ecosystem, name, other, other_fix):
    assert len(disputed(naming("GHSA-a", ecosystem, name), naming("GO-1", ecosystem, other, other_fix))) == 2


@pytest.mark.parametrize(
    ("ecosystem", "name", "other", "other_fix"),
    [
        ("PyPI", "Zope.Heron", "zope-heron", "3.0.0"),
        # A move to another namespace.
        ("npm", "widget", "@quill/widget", "2.0.0"),
        ("Maven", "quill:ink", "org.quill:ink", "2.0.0"),
        ("Maven", "org.quill:ink_2.12", "org.quill:ink_2.13", "2.0.0"),
        # A project and one of its modules.
        ("Maven", "org.quill:ink-parent", "org.quill.ink:ink-core", "2.0.0"),
        ("Maven", "org.apache.quill:quill", "org.apache.quill:gateway", "2.0.0"),
        ("Packagist", "quill/quill", "quill/yaml", "2.0.0"),
        ("crates.io", "ink", "ink-transport", "0.4.0"),
        # The paths of one Go module.
        ("Go", "github.com/quill/ink", "github.com/quill/ink/v2", "2.1.0"),
        ("Go", "github.com/quill/ink", "github.com/quill/ink/pkg/parser", "1.0.0"),
        ("Go", "github.com/founder/ink", "github.com/quill/ink", "1.0.0"),
        ("Go", "github.com/go-ink/ink", "code.ink.io/ink/cmd/server", "1.0.0"),
        ("Go", "github.com/go-ink/ink", "gopkg.in/ink.v2", "2.1.0"),
        ("Go", "stdlib", "golang.org/x/net", "0.4.0"),
        ("Debian:12", "ink", "libink", "2.0.0"),
    ],
)
def test_other_names_of_the_same_software_do_not_conflict(ecosystem, name, other, other_fix):
    assert disputed(naming("GHSA-a", ecosystem, name), naming("GO-1", ecosystem, other, other_fix)) == []


def test_a_renamed_repository_keeps_its_versions_and_is_linked_to():
    link = [{"type": "FIX", "url": "https://github.com/paper/paper/pull/1"}]
    old = naming("GHSA-a", "Go", "github.com/ink/ink", references=link)
    assert disputed(old, naming("GO-1", "Go", "github.com/paper/paper")) == []
    assert disputed(old, naming("GO-1", "Go", "github.com/paper/paper", "1.0.0")) != []


def test_a_package_that_ships_a_copy_has_its_own_fix():
    library, text = naming("GHSA-a", "npm", "ink"), "Paper uses the third-party library Ink."
    assert disputed(library, naming("GO-1", "npm", "paper", "9.1.0", details=text)) == []
    assert disputed(library, naming("GO-1", "npm", "paper", details=text)) != []


def test_records_that_do_not_count():
    ink, paper = naming("GHSA-a", "npm", "ink"), naming("GO-1", "npm", "paper")
    both = naming("PYSEC-1", "npm", "ink") | {"affected": ink["affected"] + paper["affected"]}
    assert disputed(ink, paper, both) == []
    assert disputed(ink, naming("GO-1", "PyPI", "paper")) == []
    assert disputed(ink, naming("GHSA-b", "npm", "paper")) == []
    assert disputed(ink, naming("MAL-2099-1", "npm", "paper")) == []
    assert disputed(ink, paper | {"withdrawn": "2025-01-01T00:00:00Z"}) == []
    assert disputed(ink, paper | {"aliases": [A, cve(2)]}) == []


def test_the_check_refuses_claims_that_the_records_do_not_make():
    made = built(naming("GHSA-a", "npm", "ink"), naming("GO-1", "npm", "paper"))
    claims, members = list(made.linkset.claims), {member.observation_id: member for member in made.members}
    assert _supports_package_conflict(claims, members)
    assert not _supports_package_conflict(claims[:1], members)
    assert not _supports_package_conflict([replace(claims[0], value="pkg:npm/other"), claims[1]], members)


def test_the_conflict_hides_no_finding_and_can_only_be_acknowledged(pipeline):
    pipeline.run(naming("GHSA-a", "PyPI", "heron-plugin-sql"), naming("PYSEC-1", "PyPI", "heron"))
    assert pipeline.show(A)["conflicts"] == [
        {"field": "packages", "reason": "package-disagree", "values": ["pkg:pypi/heron", "pkg:pypi/heron-plugin-sql"]}
    ]
    assert Advisories().conflicts().package.tolist() == ["heron", "heron-plugin-sql"]
    with pytest.raises(UsageError, match="concelier correct"):
        Advisories().decide(A, "package-disagree", why="The plugin has the code.", prefer="ghsa")
    Advisories().decide(A, "package-disagree", why="Seen.", acknowledge=True)
    assert Advisories().search(decision="open").empty
    assert verdicts(pipeline, "pkg:pypi/heron@1.0") == {A: "affected"}
    pipeline.run(naming("PYSEC-1", "PyPI", "heron-plugin-sql", day=2))
    assert Advisories().resolutions().reason.tolist() == ["package-disagree"]
    assert pipeline.faults() == {}
