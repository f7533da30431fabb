from urllib.parse import quote

import pytest

from concelier_pipeline.bus.address import broker_address
from concelier_pipeline.bus.broker import BrokerDownError
from concelier_pipeline.model.errors import UsageError
from concelier_pipeline_tests.bus.publisher import Publisher, records
from concelier_pipeline_tests.support.brokers import relay, self_signed
from concelier_pipeline_tests.support.command import concelier
from concelier_pipeline_tests.support.records import write

SECRET = "hunter2"
PASSWORD = f"{SECRET}/@:%"


def url(broker, login, tls=False):
    return f"{broker.tls_scheme if tls else broker.scheme}://{login}@127.0.0.1:{broker.port}"


def assert_no_secret_in(home):
    files = [file for file in home.rglob("*") if file.is_file()]
    assert files
    assert [file for file in files if SECRET.encode() in file.read_bytes()] == []


@pytest.mark.parametrize(
    ("written", "shown", "login"),
    [
        ("nats://Bus.example", "nats://bus.example:4222", ("", "")),
        (" REDISS://me:p@ss:%2F@[::1]:7000/2\n", "rediss://[::1]:7000/2", ("me", "p@ss:/")),
        ("redis://:secret@cache/0", "redis://cache:6379", ("", "secret")),
        ("tls://token@bus/", "tls://bus:4222", ("token", "")),
    ],
)
def test_an_address_shows_no_credentials(written, shown, login):
    address = broker_address(written)
    assert (str(address), (address.user, address.password)) == (shown, login)
    assert not any(part and repr(part) in repr(address) for part in login)


@pytest.mark.parametrize(
    "written",
    [
        f"amqp://me:{SECRET}@bus",
        f"redis://me:{SECRET}/1@bus",
        f"redis://{SECRET}#1@bus",
        f"redis://bus?password=a@{SECRET}",
        f"nats://me:{SECRET}",
        f"nats://me:{SECRET}@bus:99999",
    ],
)
def test_a_bad_url_is_not_repeated_and_releases_nothing(written):
    publisher = Publisher(bus_url=written)
    with pytest.raises(UsageError, match="bus_url") as raised:
        publisher.run(records(1))
    assert SECRET not in f"{raised.value} {publisher.status()}"
    assert publisher.log() == []


@pytest.mark.parametrize("user", ["publisher", ""])
def test_credentials_over_tls(broker, home, tmp_path, user):
    certificate, key = self_signed(tmp_path)
    broker.start_secured(user, PASSWORD, certificate, key)
    login = f"{user}:" * bool(user) + quote(PASSWORD, safe="")

    untrusted = Publisher(bus_url=url(broker, login, tls=True)).run(records(3)).emitted.notice
    assert "certificate verify failed" in untrusted
    wrong = Publisher(bus_url=url(broker, login + "x", tls=True), bus_ca_file=certificate).flush().error
    assert "Authorization Violation" in wrong or "invalid username-password" in wrong
    missing = Publisher(bus_url=url(broker, login, tls=True), bus_ca_file=tmp_path / "absent.pem").flush().error
    assert "bus_ca_file" in missing
    publisher = Publisher(bus_url=url(broker, login, tls=True), bus_ca_file=certificate)
    assert publisher.flush().sent == 6

    assert SECRET not in f"{untrusted} {wrong} {publisher.status()}"
    assert_no_secret_in(home)
    broker.kill()
    publisher.assert_delivered_once(broker.start())


def test_a_certificate_for_another_address_is_refused(broker, tmp_path):
    certificate, key = self_signed(tmp_path, "127.0.0.2")
    broker.start_secured("me", SECRET, certificate, key)
    publisher = Publisher(bus_url=url(broker, f"me:{SECRET}", tls=True), bus_ca_file=certificate)
    assert "mismatch" in publisher.run(records(1)).emitted.notice


def test_tls_never_falls_back_to_plain_text(broker):
    traffic = []
    with relay(broker.start_secured("me", SECRET), lambda sent: traffic.append(bytes(sent))) as plain:
        secure = plain.replace(f"{broker.scheme}://", f"{broker.tls_scheme}://me:{SECRET}@")
        assert Publisher(bus_url=secure, bus_timeout_seconds=0.5).run(records(1)).emitted.pending == 1
        assert not any(SECRET.encode() in sent for sent in traffic)
        assert Publisher(bus_url=plain.replace("://", f"://me:{SECRET}@")).flush().sent == 2
        assert SECRET.encode() in traffic[-1]


def test_the_documented_rights_suffice_and_a_missing_one_is_named(broker):
    broker.start_least_privileged("me", SECRET)
    publisher = Publisher(bus_url=url(broker, f"me:{SECRET}"))
    assert publisher.run(records(3)).emitted.notice is None
    with pytest.raises(BrokerDownError, match=r"(?i)permissions"):
        publisher.replay(topic="forbidden")


def test_a_real_run_tells_of_the_spool_and_shows_no_credential(broker, home, tmp_path, monkeypatch):
    broker.start_secured("me", "another")
    monkeypatch.setenv("CONCELIER_BUS_URL", url(broker, f"me:{SECRET}"))
    run = concelier("run", write(tmp_path / "input", *records(2)))
    assert "4 in the spool" in run.stderr
    for done in (run, concelier("events", "flush", status=1), concelier("events", "replay", status=1)):
        assert broker.url in done.stderr
        assert SECRET not in done.stdout + done.stderr
    # The home holds Dagster's event log too.
    assert any(b"events_delivered" in file.read_bytes() for file in home.glob("dagster/**/*.db*"))
    assert_no_secret_in(home)
