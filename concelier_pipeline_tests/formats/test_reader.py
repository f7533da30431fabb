import json

import pytest
import yaml

from concelier_pipeline.formats.files import json_documents, json_values, yaml_documents
from concelier_pipeline.formats.reader import derive, read_file
from concelier_pipeline.formats.values import fields
from concelier_pipeline.model.problems import rejected
from concelier_pipeline.model.reading import InputFile, Reading, unopened
from concelier_pipeline_tests.formats.samples import (
    EVERY_FORMAT,
    cause,
    lnm,
    nvd,
    nvd_page,
    observe,
    osv,
    read,
    without,
)
from concelier_pipeline_tests.support.records import erratum


def as_lines(*records):
    return b"".join((item if isinstance(item, bytes) else json.dumps(item).encode()) + b"\n" for item in records)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize(
    "spell",
    [
        lambda records: json.dumps(records, indent=2, sort_keys=True, ensure_ascii=False),
        lambda records: as_lines(*records).decode() + "\n",
        lambda records: yaml.safe_dump(records, allow_unicode=True),
        yaml.safe_dump_all,
    ],
)
def test_every_spelling_gives_the_same_records(spell, encoding):
    records = [sample() for sample in EVERY_FORMAT]
    clean = read(records)
    assert [record.observation.format for record in clean.records] == ["osv", "cve5", "nvd", "csaf", "kev", "lnm"]
    assert read(spell(records).replace("\n", "\r\n").encode(encoding), "ALL.TXT") == clean


def test_canonical_json():
    [record] = read(b'{"modified": "2099-01-01", "x": [10.0, 0.5, "\\u00e9"], "id": "A-1"}').records
    assert record.upstream.decode() == '{"id":"A-1","modified":"2099-01-01","x":[10,0.5,"é"]}'


def test_yaml_keeps_versions_and_times_as_text():
    text = b"""
id: A-1
modified: 2099-01-01T00:00:00.10Z
withdrawn: ~
x: [no, true, 7, "7"]
affected:
- &first {versions: [1.10, 010, 1:30, 2], ranges: [{type: SEMVER, events: [{introduced: 0}, {fixed: 1.20}]}]}
- {<<: *first, versions: []}
"""
    ranges = [{"type": "SEMVER", "events": [{"introduced": "0"}, {"fixed": "1.20"}]}]
    assert json.loads(read(text, "a.YML").records[0].upstream) == {
        "id": "A-1",
        "modified": "2099-01-01T00:00:00.10Z",
        "withdrawn": None,
        "x": ["no", True, 7, "7"],
        "affected": [{"versions": ["1.10", "010", "1:30", "2"], "ranges": ranges}, {"versions": [], "ranges": ranges}],
    }


@pytest.mark.parametrize("sample", EVERY_FORMAT)
def test_the_source_can_be_overridden(sample):
    [record] = read(sample(), source="mirror").records
    assert record.observation.source == "mirror"
    assert derive(record.upstream, "mirror") == record.observation


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("package.json", {"name": "pad", "version": "1.0.0"}),
        ("schema.json", {"$id": "x", "properties": {"id": {}, "modified": {}, "vulnerabilities": {}}}),
        ("delta.json", {"fetchTime": "2099-01-01", "new": [{"cveId": "CVE-2099-0001"}]}),
        ("bom.json", {"bomFormat": "CycloneDX", "vulnerabilities": [{"id": "CVE-2099-0001", "affects": []}]}),
        ("board.json", {"id": "team-board", "modified": "2099-01-01"}),
        ("numbers.json", [1, 2]),
        ("empty.json", []),
        ("ci.yml", b"on: [push]\njobs:\n  test:\n    if: ${{ always() }}\n    x: !tag y\n"),
        ("README.md", b"# Advisories\n\n- a: b: c\n* [x"),
    ],
)
def test_what_is_no_advisory_gives_nothing(name, content):
    reading = read(content, name)
    assert (reading.records, reading.rejections, bool(reading.skip)) == ([], [], True)


@pytest.mark.parametrize(
    ("name", "data", "words"),
    [
        ("a.json", json.dumps(osv(), indent=1).encode()[:-40], "truncated"),
        ("a.json", b"[\n" + as_lines(osv())[:-1] + b",\n" + as_lines(osv()), "truncated"),
        ("a.json", b"<html>Too many requests</html>", "a web page"),
        ("a.json", b"Too many requests", "neither JSON nor"),
        ("a.json", b" \n", "empty"),
        ("a.json", json.dumps(osv(), ensure_ascii=False).encode("cp1252"), "UTF-8"),
        ("a.json", b'{"id": "A-1", "modified": "2099-01-01", "x": 1e999}', "out of range"),
        ("a.yaml", b"id: A-1\nmodified: [\n", "not valid YAML"),
        ("a.yaml", yaml.safe_dump(osv()).encode() * 2, "is repeated"),
        ("a.yaml", b"a: &a [*a]", "holds itself"),
    ],
)
def test_a_file_that_does_not_parse_is_kept_with_its_cause(name, data, words):
    reading = read(data, name)
    [rejection] = reading.rejections
    assert (reading.records, rejection.name, rejection.data) == ([], name, data)
    assert words in rejection.cause


def test_an_unreadable_file_is_a_rejection():
    assert read_file(unopened("a.zip", "broken")) == Reading(rejections=[rejected("a.zip", "broken")])


@pytest.mark.parametrize(
    "content",
    [
        [without(osv(), "modified"), lnm()],
        [42, lnm()],
        as_lines(b'{"id": "A-', lnm()),
        as_lines(b'{"id": "\xff"}', lnm()),
        as_lines({"note": "x"}, lnm()),
        nvd_page(without(nvd(), "id"), nvd()),
        yaml.safe_dump([without(osv(), "id"), lnm()]).encode(),
    ],
)
def test_a_bad_entry_rejects_only_itself_and_can_be_tried_again(content):
    reading = read(content)
    [rejection] = reading.rejections
    assert (len(reading.records), rejection.name) == (1, "input.json#1")
    again = read_file(InputFile(rejection.name, rejection.data, root=rejection.name))
    assert again == Reading(rejections=[rejection])


def test_derive_names_the_cause():
    with pytest.raises(ValueError, match="not valid JSON"):
        derive(b"{", "osv")
    with pytest.raises(ValueError, match="not an advisory"):
        derive(b"{}", "osv")


def nested(depth):
    return b'{"id": "A-1", "modified": "2099-01-01", "x": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize(("prefix", "name"), [(b"", "a.json"), (b"# YAML\n", "a.yaml")])
def test_the_nesting_limit(prefix, name):
    assert len(read(prefix + nested(128), name).records) == 1
    assert "128 levels" in cause(prefix + nested(129), name)
    assert "nest" in cause(prefix + nested(200_000), name)


def test_the_limit_on_yaml_aliases():
    levels = "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20))
    assert "aliases expand" in cause(f"a0: &a0 x\n{levels}".encode(), "a.yaml")


def test_the_limit_on_ids():
    names = [f"A-{number}" for number in range(fields.MAX_IDS)]
    assert len(observe(osv(aliases=names)).aliases) == fields.MAX_IDS
    assert "the limit is 20,000" in cause(osv(aliases=[*names, "B-1"]))


@pytest.fixture
def few_values(monkeypatch):
    for module in (json_documents, json_values):
        monkeypatch.setattr(module, "MAX_VALUES", 100)


def test_the_limit_on_values_is_for_one_record(few_values):
    assert "more than 100 values" in cause(osv(x=["long enough to be no dense file"] * 100))
    assert "more than 100 values" in cause([0] * 200)
    assert len(read(as_lines(*[osv()] * 20)).records) == len(read([osv()] * 20).records) == 20


def test_products_that_an_erratum_names_for_each_flaw_count_once(request):
    record = erratum(dict.fromkeys(range(1, 11), tuple(f"kernel-part{number}" for number in range(12))))
    [whole] = read(record).records
    request.getfixturevalue("few_values")
    assert whole.upstream.count(b",") > 150
    assert read(record).records == [whole]
    first, *_, last = json_values.decode_record(whole.upstream)["vulnerabilities"]
    assert first["product_status"]["fixed"][0] is last["product_status"]["fixed"][0]


@pytest.mark.parametrize("where", ["in one flaw", "over all flaws", "beside the flaws"])
def test_values_of_an_erratum_that_differ_all_count(where, few_values):
    record = erratum(dict.fromkeys(range(1, 11), ("kernel",)))
    holders = {"in one flaw": record["vulnerabilities"][:1], "over all flaws": record["vulnerabilities"]}.get(
        where, [record]
    )
    for at, holder in enumerate(holders):
        holder["x"] = [f"a long text {at} {number}" for number in range(100 // len(holders))]
    assert "more than 100 values" in cause(record)
    assert derive(json.dumps(record).encode(), None).advisory_id == "QSA-1"


def test_the_limits_on_bad_entries_and_on_yamls_size(monkeypatch):
    monkeypatch.setattr(json_documents, "MAX_BAD_ENTRIES", 2)
    monkeypatch.setattr(yaml_documents, "MAX_YAML_MIB", 1)
    assert "more than 2 of its entries" in cause([osv(), 1, 2, 3])
    assert "limit of 1 MiB" in cause(b"a: " + b"x" * (1 << 20), "a.yaml")


def test_warnings_are_bounded():
    assert len(observe(osv(references=[f"bad {number}" for number in range(500)])).warnings) == fields.MAX_WARNINGS
