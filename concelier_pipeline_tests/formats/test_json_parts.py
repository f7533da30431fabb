"""A file that is read in parts must give what it gives when it is read whole."""

import gzip
import json

import pytest

from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.formats.files import json_parts
from concelier_pipeline.formats.reader import read_file
from concelier_pipeline.model.reading import InputFile
from concelier_pipeline.store.tables import PROBLEMS, SETTLED
from concelier_pipeline_tests.formats.samples import kev, kev_catalogue, nvd, nvd_page, osv
from concelier_pipeline_tests.support.records import cve

# Each holds what looks like the place between two entries, in a text and in a list of its own.
DECOY = {"details": '"},{"id":"x"},{"cve":{', "credits": [{"id": 1}, {"id": 2}, {"cve": {}}, {"cve": {}}]}
OSV = [{"id": ""} | osv(**DECOY) | {"id": f"GHSA-{number}"} for number in range(60)]
OSV[7], OSV[31], OSV[50] = {"id": "GHSA-7", "modified": "2099-01-01T00:00:00Z"}, {"hello": 1}, osv(id=5)
NVD = [nvd(id=cve(number), **DECOY) for number in range(60)]
NVD[40] = {"id": 5}
LINES = "\n".join(map(json.dumps, OSV[:20])) + "\n\n{broken\n" + "\r\n".join(map(json.dumps, OSV[20:]))

SPLIT = {
    "list": json.dumps(OSV),
    "indented list with a byte-order mark": "\ufeff" + json.dumps(OSV, indent=2).replace("\n", "\r\n") + "\n",
    "lines": LINES,
    "lines with a byte-order mark": f"\ufeff{LINES}\n",
    "page": json.dumps(nvd_page(*NVD), separators=(",", ":")),
    "page with keys after its list": json.dumps(nvd_page(*NVD) | {"last": [1]}, indent=1),
}
WHOLE = {
    "cut list": json.dumps(OSV)[:-900],
    "cut page": json.dumps(nvd_page(*NVD))[:-1],
    "list broken in the middle": json.dumps(OSV).replace('"GHSA-30"', "GHSA-30"),
    "two lists": json.dumps(OSV) * 2,
    "no advisories": json.dumps([{"id": "x" * 300}] * 200),
    "ids and dates": json.dumps([OSV[7]] * 900),
    "one advisory among very many scraps": json.dumps(OSV[:1] + [{"id": 1}] * 5000),
    "catalogue": json.dumps(kev_catalogue(*(kev(cveID=cve(number)) for number in range(200)))),
    "one record": json.dumps(osv(details="x" * 50_000)),
}


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(json_parts, "PART_BYTES", 3000)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("text", SPLIT.values(), ids=SPLIT)
def test_parts_give_the_records_and_rejections_of_the_whole(text, pack, tmp_path):
    (path := tmp_path / "large.json").write_bytes(pack(text.encode()))
    parts = [read_file(part) for part in iter_files([path])]
    whole = read_file(InputFile(str(path), text.encode()))
    assert len(parts) > 5
    assert whole.rejections
    assert [record for part in parts for record in part.records] == whole.records
    assert [refused for part in parts for refused in part.rejections] == whole.rejections


@pytest.mark.parametrize("text", WHOLE.values(), ids=WHOLE)
def test_what_is_broken_or_of_another_shape_is_read_whole(text, tmp_path):
    assert len(text) > 8 * json_parts.PART_BYTES
    (path := tmp_path / "large.json").write_text(text)
    assert [(file.data, file.part) for file in iter_files([path])] == [(text.encode(), None)]


def test_a_snapshot_in_parts_removes_only_what_it_lacks_and_settles_its_rejections(pipeline, tmp_path):
    (path := tmp_path / "year.json").write_text(json.dumps(nvd_page(*NVD)))
    first = pipeline.run(path, feed="years", snapshot=True).observed
    assert (first.added, first.rejected) == (59, 1)
    path.write_text(json.dumps(nvd_page(*NVD[:40], *NVD[42:])))
    second = pipeline.run(path, feed="years", snapshot=True).observed
    assert (second.removed, second.rejected) == (1, 0)
    with pipeline.store() as store:
        assert [row.open for row in store.find(PROBLEMS)] == [SETTLED]
