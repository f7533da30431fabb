import base64
import copy
import json
import stat

import pytest
from cryptography.hazmat.primitives.serialization import load_pem_public_key

from concelier_pipeline.bus.keys import generate_keys, load_public_key, public_path
from concelier_pipeline.bus.signing import NotVerifiedError, SigningError, verify_event
from concelier_pipeline.model.canonical import canonical_json, sha256_hex
from concelier_pipeline.model.errors import ConcelierError
from concelier_pipeline.model.event import message_id
from concelier_pipeline.stages.emit.stage import emit
from concelier_pipeline.store.protocol import get_one
from concelier_pipeline.store.tables import SIGNATURES
from concelier_pipeline_tests.bus.publisher import Publisher, records
from concelier_pipeline_tests.support.command import concelier, concelier_json


@pytest.fixture
def key(tmp_path):
    generate_keys(tmp_path / "key")
    return tmp_path / "key"


def signed(key):
    """An event and its DSSE envelope."""
    publisher = Publisher(signing_key=key)
    publisher.run(records(1))
    (event,) = publisher.log()
    with publisher.store() as store:
        return event, json.loads(get_one(store, SIGNATURES, event["trace"]["dsse"]["id"]).envelope)


def resealed(event):
    rest = {name: value for name, value in event.items() if name != "event_id"}
    return rest | {"event_id": message_id(rest, event["observation_ids"][0])}


def test_the_signature_is_plain_dsse_over_the_facts(key, any_store):
    event, dsse = signed(key)
    verify_event(event, dsse, load_public_key(public_path(key)))
    assert Publisher().faults() == {}

    payload, kind = base64.b64decode(dsse["payload"]), dsse["payloadType"].encode()
    message = b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)
    load_pem_public_key(public_path(key).read_bytes()).verify(base64.b64decode(dsse["signatures"][0]["sig"]), message)
    assert event["trace"].pop("dsse") == {"alg": "sha256", "id": sha256_hex(canonical_json(dsse))}
    del event["event_id"]
    assert json.loads(payload) == event


def test_tampering_with_any_field_fails(key):
    event, dsse = signed(key)
    public_key = load_public_key(public_path(key))
    for path in ((), ("trace",), ("trace", "dsse")):
        for name in [*_at(event, path), "added"]:
            changed = copy.deepcopy(event)
            part = _at(changed, path)
            part[name] = ["0" * 24] if isinstance(part.get(name), list) else "changed"
            for forgery in [changed] if name == "event_id" else [changed, resealed(changed)]:
                with pytest.raises(NotVerifiedError):
                    verify_event(forgery, dsse, public_key)


def _at(value, path):
    return _at(value[path[0]], path[1:]) if path else value


def test_a_changed_envelope_or_another_key_fails(key, tmp_path):
    event, dsse = signed(key)
    generate_keys(tmp_path / "other")
    with pytest.raises(NotVerifiedError, match="no valid signature"):
        verify_event(event, dsse, load_public_key(tmp_path / "other.pub"))

    payload = base64.b64decode(dsse["payload"]).replace(b'"ghsa"', b'"evil"')
    for forged in (dsse | {"payload": base64.b64encode(payload).decode()}, dsse | {"signatures": []}, {}, []):
        event["source"], event["trace"]["dsse"]["id"] = "evil", sha256_hex(canonical_json(forged))
        with pytest.raises(NotVerifiedError, match="no valid signature"):
            verify_event(resealed(event), forged, load_public_key(public_path(key)))


@pytest.mark.parametrize("unusable", [None, "absent", "key.pub"])
def test_required_signing_refuses_without_a_key_and_loses_nothing(key, tmp_path, unusable):
    refusing = Publisher(signing_required=True, signing_key=unusable and tmp_path / unusable)
    with pytest.raises(SigningError, match="concelier keys generate"):
        refusing.run(records(3))
    assert refusing.state().revisions == 0
    publisher = Publisher(signing_required=True, signing_key=key)
    assert publisher.run().emitted.emitted == 3
    assert all("dsse" in event["trace"] for event in publisher.log())


def test_a_key_in_place_of_its_path_is_refused_and_not_shown(key, monkeypatch):
    monkeypatch.setenv("CONCELIER_SIGNING_KEY", key.read_text())
    with pytest.raises(SigningError) as raised:
        Publisher().run(records(1))
    assert "PRIVATE" not in str(raised.value)


def test_required_signing_also_refuses_to_release_or_send(broker, key):
    Publisher(signing_key=key).run(records(1))
    Publisher(signing_key=key).ingest(records(1, first=1))
    broker.start()
    refusing = Publisher(signing_required=True)
    with refusing.open() as run:
        for attempt in (refusing.run, refusing.flush, refusing.replay, lambda: emit(run)):
            with pytest.raises(SigningError):
                attempt()
    assert (len(refusing.log()), broker.events()) == (1, [])


@pytest.mark.parametrize("existing", ["key", "key.pub"])
def test_a_key_is_never_overwritten(tmp_path, existing):
    (tmp_path / existing).write_text("mine")
    with pytest.raises(ConcelierError, match="never overwritten"):
        generate_keys(tmp_path / "key")
    assert [(file.name, file.read_text()) for file in tmp_path.glob("key*")] == [(existing, "mine")]


def test_commands_make_a_key_and_verify(home, tmp_path):
    public = concelier_json("keys", "generate")["publicKey"]
    assert stat.S_IMODE((home / "signing-key").stat().st_mode) == 0o600
    event, dsse = signed(home / "signing-key")
    line = concelier("events", "tail").stdout
    assert concelier_json("events", "verify", "-", "--key", public, input=line)["eventId"] == event["event_id"]
    done = concelier("events", "verify", "-", "--key", public, input=line.replace("2.0.0", "1.0.0"), status=1)
    assert "differs from what was signed" in done.stderr

    (tmp_path / "event").write_text(json.dumps(event, indent=2), "utf-16")
    (tmp_path / "dsse").write_text(json.dumps(dsse, indent=2), "utf-8-sig")
    concelier("events", "verify", tmp_path / "event", "--key", public, "--envelope", tmp_path / "dsse", "--tenant", "x")
