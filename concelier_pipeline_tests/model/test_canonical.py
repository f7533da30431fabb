import json

from hypothesis import example, given
from hypothesis import strategies as st

from concelier_pipeline.model.canonical import JSON_DECODER, canonical_json, canonical_record

PLAIN = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
VALUES = st.recursive(PLAIN, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=12)


@given(VALUES)
@example([1e-7, 1e-6, 0.00001, 1.5e-5, 1e15 + 0.5, 1e22, -0.0, 2**64, -(2**63) - 1])
@example({"\uffff": "\x00\x1f\x7f\u2028", "\U0001f600": 1, "a": "/", "B": 2})
def test_a_record_has_the_same_bytes_from_either_encoder(value):
    decoded = JSON_DECODER.decode(json.dumps(value))
    assert canonical_record(decoded) == canonical_json(decoded)
