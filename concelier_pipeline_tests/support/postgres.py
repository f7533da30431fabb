"""A real PostgreSQL server, with one database and a user who has a password."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from concelier_pipeline_tests.support.servers import free_port, program, wait_until


def _programs():
    # Debian keeps them off the PATH.
    found = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    return (found[-1] if found else Path(program("initdb")).resolve()).parent


@contextmanager
def running(user, password, database):
    """Gives its port, and a function that dumps the database as text."""
    programs, port = _programs(), free_port()
    # It refuses to run as root, and no other user can enter pytest's folders.
    owner = {"user": "nobody"} if os.getuid() == 0 else {}
    with tempfile.TemporaryDirectory() as folder:
        if owner:
            shutil.chown(folder, **owner)
        Path(folder, "password").write_text(password)
        Path(folder, "password").chmod(0o644)
        options = {"cwd": folder, "env": os.environ | {"PGPASSWORD": password}, **owner}

        def call(name, *arguments, check=True):
            return subprocess.run([programs / name, *arguments], capture_output=True, text=True, check=check, **options)

        call("initdb", "data", "-U", user, "--pwfile=password", "--auth=scram-sha-256", "--no-sync", "-E", "UTF8")
        address = "-h", "127.0.0.1", "-p", str(port)
        command = [programs / "postgres", "-D", "data", *address, "-k", "", "-F"]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as server:
            try:
                wait_until(lambda: call("pg_isready", *address, check=False).returncode == 0, "PostgreSQL")
                call("createdb", *address, "-U", user, database)
                yield port, lambda: call("pg_dump", *address, "-U", user, database).stdout
            finally:
                server.send_signal(signal.SIGQUIT)
