"""A real MongoDB server."""

import subprocess
from contextlib import contextmanager

from concelier_pipeline_tests.support.servers import free_port, listening, program, wait_until

DATABASE = "tests"


class Mongod:
    """A one-node replica set, unless told to stand alone."""

    def __init__(self, folder, *options, replica_set=True):
        self.folder = folder
        self.port = free_port()
        self.replica_set = replica_set
        self.command = [
            program("mongod"),
            *("--dbpath", folder, "--bind_ip", "127.0.0.1", "--port", str(self.port), "--nounixsocket"),
            *("--wiredTigerCacheSizeGB", "1", "--setParameter", "diagnosticDataCollectionEnabled=false"),
            *("--setParameter", "enableTestCommands=1", "--setParameter", "ttlMonitorSleepSecs=1"),
            *(("--replSet", "rs0", "--oplogSize", "500") if replica_set else ()),
            *options,
        ]

    def url(self, database=DATABASE):
        return f"mongodb://127.0.0.1:{self.port}/{database}"

    def start(self):
        from pymongo import MongoClient

        with (self.folder / "mongod.log").open("ab") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log)
        wait_until(lambda: self.process.poll() is not None or listening(self.port), "mongod to listen", 300)
        assert self.process.poll() is None, (self.folder / "mongod.log").read_text()[-2000:]
        self.client = MongoClient(self.url(), directConnection=True)

    def initiate(self):
        members = [{"_id": 0, "host": f"127.0.0.1:{self.port}"}]
        settings = {"_id": "rs0", "members": members, "configsvr": "--configsvr" in self.command}
        self.client.admin.command("replSetInitiate", settings)
        self.await_primary()

    def await_primary(self):
        wait_until(lambda: self.client.admin.command("hello")["isWritablePrimary"], "a primary")

    def kill(self):
        self.client.close()
        self.process.kill()
        self.process.wait()

    def empty(self):
        """Far quicker than a new database, whose every index is a new file."""
        # What a killed process left open would hold up the deletes.
        self.client.admin.command("killAllSessions", [])
        database = self.client[DATABASE]
        for name in database.list_collection_names():
            database[name].delete_many({})
        return database


@contextmanager
def running(folder, *options, replica_set=True):
    server = Mongod(folder, *options, replica_set=replica_set)
    server.start()
    try:
        if replica_set:
            server.initiate()
        yield server
    finally:
        server.kill()
