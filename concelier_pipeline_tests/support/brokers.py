"""Real brokers that can be killed and started again, read with their own clients."""

import asyncio
import ipaddress
import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import nats
import redis
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from concelier_pipeline.model.event import OBSERVATION_UPDATED, topic_of
from concelier_pipeline_tests.support.servers import free_port, listening, program, wait_until

TOPIC = topic_of(OBSERVATION_UPDATED)


class BrokerServer:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        folder.mkdir(parents=True)

    @property
    def url(self):
        return f"{self.scheme}://127.0.0.1:{self.port}"

    def start(self, *options):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([*self.command(), *map(str, options)], stdout=log, stderr=log)
        wait_until(lambda: self.process.poll() is not None or self.ready(), f"{self.scheme} to start")
        assert self.process.poll() is None, (self.folder / "log").read_text()
        return self

    def ready(self):
        return listening(self.port)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def events(self, topic=TOPIC):
        """All that the topic's stream holds, duplicates included."""
        messages = [(message_id, json.loads(body)) for message_id, body in self.messages(topic)]
        assert all(message_id == event["event_id"] for message_id, event in messages)
        return [event for _, event in messages]


class Nats(BrokerServer):
    scheme, tls_scheme = "nats", "tls"

    def command(self):
        return [program("nats-server"), "-js", "-a", "127.0.0.1", "-p", str(self.port), "-sd", self.folder]

    def start_secured(self, user, password, certificate=None, key=None):
        tls = ["--tls", "--tlscert", certificate, "--tlskey", key] if certificate else []
        return self.start(*(["--user", user, "--pass", password] if user else ["--auth", password]), *tls)

    def start_least_privileged(self, user, password):
        permissions = {"publish": ["concelier.>", "$JS.API.STREAM.>"], "subscribe": ["_INBOX.>"]}
        users = [{"user": user, "password": password, "permissions": permissions}]
        (self.folder / "conf").write_text(json.dumps({"authorization": {"users": users}}, indent=1))
        return self.start("-c", self.folder / "conf")

    def ask(self, question):
        async def connected():
            async with await nats.connect(self.url) as client:
                return await question(client.jetstream())

        return asyncio.run(connected())

    def messages(self, topic):
        async def read(streams):
            try:
                name = await streams.find_stream_name_by_subject(topic)
            except nats.js.errors.NotFoundError:
                return []
            count = (await streams.stream_info(name)).state.messages
            subscription = await streams.subscribe(topic, ordered_consumer=True)
            return [await subscription.next_msg(30) for _ in range(count)]

        return [(message.headers["Nats-Msg-Id"], message.data) for message in self.ask(read)]

    def _configure(self, **changes):
        async def change(streams):
            with suppress(nats.js.errors.NotFoundError):
                config = (await streams.stream_info("OWN")).config
                return await streams.update_stream(config.evolve(**changes))
            return await streams.add_stream(name="OWN", subjects=[TOPIC], **changes)

        self.ask(change)

    def set_full(self, full):
        self._configure(max_bytes=1 if full else -1, discard=nats.js.api.DiscardPolicy.NEW)

    def take_large_events(self):
        self.kill()
        (self.folder / "conf").write_text("max_payload: 4MB")
        self.start("-c", self.folder / "conf")

    def delete_stream(self):
        async def delete(streams):
            await streams.delete_stream(await streams.find_stream_name_by_subject(TOPIC))

        self.ask(delete)

    def unacked(self, group):
        async def count(streams):
            info = await streams.consumer_info(await streams.find_stream_name_by_subject(TOPIC), group)
            return info.num_pending + info.num_ack_pending

        return self.ask(count)


class Redis(BrokerServer):
    scheme, tls_scheme = "redis", "rediss"

    def command(self):
        place = ["--bind", "127.0.0.1", "--port", str(self.port), "--dir", self.folder]
        # The size limit is the one that NATS has by default.
        return [program("redis-server"), *place, "--appendonly", "yes", "--proto-max-bulk-len", "1mb"]

    def start(self, *options):
        (self.folder / "log").write_text("")
        return super().start(*options)

    def ready(self):
        # It listens while it still loads its data.
        return "Ready to accept" in (self.folder / "log").read_text()

    def start_secured(self, user, password, certificate=None, key=None):
        login = self._user(user, password, "~* +@all") if user else ["--requirepass", password]
        tls = ["--port", 0, "--tls-port", self.port, "--tls-cert-file", certificate, "--tls-key-file", key]
        return self.start(*login, *([*tls, "--tls-auth-clients", "no"] if certificate else []))

    def start_least_privileged(self, user, password):
        rights = "~concelier.* +ping +eval +exists +incr +get +set +xadd +xlen +xinfo"
        return self.start(*self._user(user, password, rights))

    def _user(self, user, password, rights):
        return ["--user", "default", "off", "~*", "+@all", "--user", user, "on", f">{password}", *rights.split()]

    def ask(self, *command):
        with redis.from_url(self.url, protocol=2) as client:
            return client.execute_command(*command)

    def messages(self, topic):
        return [(fields[b"event_id"].decode(), fields[b"event"]) for _, fields in self.ask("XRANGE", topic, "-", "+")]

    def set_full(self, full):
        self.ask("CONFIG SET", "maxmemory", int(full))

    def take_large_events(self):
        self.ask("CONFIG SET", "proto-max-bulk-len", "4mb")

    def delete_stream(self):
        self.ask("DEL", TOPIC)

    def unacked(self, group):
        (info,) = (info for info in self.ask("XINFO GROUPS", TOPIC) if info["name"].decode() == group)
        return info["lag"] + info["pending"]


SERVERS = {"nats": Nats, "redis": Redis}


@contextmanager
def relay(server, on_traffic):
    """A URL that leads to the server. `on_traffic` gets all the bytes sent so far, before the last go on."""
    listener = socket.create_server(("127.0.0.1", 0))
    sent = bytearray()

    def pump(source, target, watched):
        with source, suppress(OSError):
            while data := source.recv(8192):
                if watched:
                    sent.extend(data)
                    on_traffic(sent)
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)

    def serve():
        with suppress(OSError):
            while True:
                near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", server.port))
                for ends in ((near, far, True), (far, near, False)):
                    threading.Thread(target=pump, args=ends, daemon=True).start()

    threading.Thread(target=serve, daemon=True).start()
    with listener:
        yield f"{server.scheme}://127.0.0.1:{listener.getsockname()[1]}"
        with suppress(OSError):
            listener.shutdown(socket.SHUT_RDWR)


def slowed(server, seconds):
    return relay(server, lambda _: time.sleep(seconds))


def self_signed(folder, address="127.0.0.1"):
    """The files of a certificate for this address, and of its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test broker")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
    names = x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))])
    pem, files = serialization.Encoding.PEM, (folder / "certificate.pem", folder / "key.pem")
    files[0].write_bytes(builder.add_extension(names, critical=False).sign(key, hashes.SHA256()).public_bytes(pem))
    files[1].write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    return files
