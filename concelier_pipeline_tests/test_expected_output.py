"""What the readers and the linking rules give cannot change without a new version.

The expected output is in `expected/`, in files that are named after those versions. If a test here fails, read the
difference. If you meant it, raise `READER_VERSION` or `RULES_VERSION`, so that stored tenants are derived again. The
next run of the test then writes the new file, and `git diff` shows what changed.
"""

import difflib
import json
from pathlib import Path

import msgspec
import pytest

from concelier_pipeline.linking.build import RULES_VERSION
from concelier_pipeline.model.observation import READER_VERSION
from concelier_pipeline.snapshot.view import unpack_node
from concelier_pipeline.store.packing import decompress, unpack_match_index
from concelier_pipeline.store.tables import LINKSETS, OBSERVATIONS
from concelier_pipeline_tests.formats import samples
from concelier_pipeline_tests.support.matching import distro, entry
from concelier_pipeline_tests.support.paths import FIXTURES
from concelier_pipeline_tests.support.records import cve, osv

EXPECTED = Path(__file__).parent / "expected"


@pytest.fixture
def store(embedded):
    binaries = {"binaries": [{"binary_name": "libheron1", "binary_version": "2-1"}], "ubuntu_priority": "low"}
    of_distributions = (
        osv("USN-1-1", affected=[entry("Ubuntu:22.04:LTS", "heron", "2-1", ecosystem_specific=binaries)]),
        distro("ALSA-1", "AlmaLinux:9", "heron", "2-1.module_el9", related=[cve(1)], summary="Low: heron:2 update"),
    )
    embedded.run(FIXTURES, *of_distributions, *(sample() for sample in samples.EVERY_FORMAT))
    with embedded.store() as opened:
        yield opened


def lines_of(name, fields):
    """Gives a line for each field, and for each field of a nested object, so that a difference is easy to read."""
    for key, value in fields.items():
        if isinstance(value, dict) and value:
            yield from lines_of(f"{name} {key}", value)
        else:
            yield f"{name} {key}: {json.dumps(value, ensure_ascii=False)}\n"


def compare(kind, versions, lines):
    path = EXPECTED / f"{kind}-{versions}.txt"
    if not path.exists():
        for earlier in EXPECTED.glob(f"{kind}-*.txt"):
            earlier.unlink()
        path.write_text("".join(lines))
        pytest.fail(f"{path.name} was written for the new version; read it, and commit it")
    difference = "".join(difflib.unified_diff(path.read_text().splitlines(keepends=True), lines, path.name, "now", n=0))
    assert not difference, f"the output has changed without a new version:\n{difference}"


def test_the_readers_give_the_expected_observations(store):
    lines = []
    for row in store.find(OBSERVATIONS, order=["source", "id"]):
        fields = {"id": row.id, "tags": row.tags, "node": msgspec.to_builtins(unpack_node(row.node))}
        derived = msgspec.msgpack.decode(decompress(row.derived))
        lines += lines_of(f"{row.source}:{row.advisory_id}", fields | {"derived": derived})
    compare("observations", f"reader-{READER_VERSION}", lines)


def test_the_rules_give_the_expected_linksets(store):
    def decoded(encoded):
        return msgspec.msgpack.decode(encoded) if encoded else None

    lines = []
    for row in store.find(LINKSETS, order=["key"]):
        index = unpack_match_index(row.match_index)
        fields = {"tags": row.tags, "facets": row.facets, "severity": row.severity, "priority": row.spread}
        fields |= {"words": row.words, "outline": msgspec.structs.asdict(index.outline)}
        for record in index.records:
            stated = msgspec.structs.asdict(record) | {"own_ratings": msgspec.to_builtins(record.own_ratings)}
            stated["packages"] = {key: decoded(entries) for key, entries in record.packages.items()}
            stated["products"] = decoded(record.products)
            fields[f"{record.source}:{record.advisory_id}"] = {key: value for key, value in stated.items() if value}
        lines += lines_of(row.key, json.loads(decompress(row.body)) | {"index": fields})
    compare("linksets", f"reader-{READER_VERSION}-rules-{RULES_VERSION}", lines)
