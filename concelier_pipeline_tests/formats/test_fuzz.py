import json

import msgspec
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from concelier_pipeline.formats.reader import derive
from concelier_pipeline.model.ids import is_advisory_id, is_slug
from concelier_pipeline.model.observation import Observation
from concelier_pipeline_tests.formats.samples import EVERY_FORMAT, kev, kev_catalogue, nvd, nvd_page, read

SAMPLES = st.sampled_from([*EVERY_FORMAT, lambda: nvd_page(nvd()), lambda: kev_catalogue(kev())])
ODD_VALUES = st.sampled_from(
    [None, True, 0, 1.5, 10**30, "", " ", "//[", "9999-12-31T23:59:59-12:00", [], [[]], {}, [{}]]
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])


def check(reading):
    for rejection in reading.rejections:
        assert "the reader failed" not in rejection.cause
        assert rejection.data
    for record in reading.records:
        seen = record.observation
        assert is_slug(seen.source)
        assert all(map(is_advisory_id, (seen.advisory_id, *seen.aliases)))
        assert derive(record.upstream, seen.source) == seen
        # Decoding checks every field's type.
        assert msgspec.json.decode(msgspec.json.encode(seen), type=Observation) == seen


@settings(max_examples=500)
@given(SAMPLES, st.data())
def test_any_value_in_any_place(sample, data):
    record = sample()
    for _ in range(data.draw(st.integers(1, 3))):
        found = list(places(record))
        parent, key = found[data.draw(st.integers(0, len(found) - 1))]
        parent[key] = json.loads(json.dumps(data.draw(ODD_VALUES | st.text(max_size=8))))
    check(read(record))


@settings(max_examples=200)
@given(
    SAMPLES,
    st.sampled_from([json.dumps, yaml.safe_dump]),
    st.integers(0, 3000),
    st.integers(0, 9),
    st.binary(max_size=4),
)
def test_any_bytes_in_any_place(sample, spell, at, cut, inserted):
    data = spell(sample()).encode()
    at %= len(data)
    check(read(data[:at] + inserted + data[at + cut :], "input.yaml"))
