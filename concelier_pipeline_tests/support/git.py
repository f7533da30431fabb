"""Small git repositories of invented advisories."""

import json
import os
import subprocess


class Repository:
    def __init__(self, folder, branch="main"):
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self.git("init", "--quiet", f"--initial-branch={branch}")

    def __str__(self):
        return str(self.folder)

    def git(self, *arguments, at="2021-01-01T00:00:00Z"):
        roles = {f"GIT_{role}_{key}": value for role in ("AUTHOR", "COMMITTER") for key, value in _signature(at)}
        environment = os.environ | roles | {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_SYSTEM": os.devnull}
        command = ["git", *map(str, arguments)]
        return subprocess.run(
            command, cwd=self.folder, env=environment, check=True, capture_output=True
        ).stdout.decode()

    def commit(self, at, files):
        """`files` has a record, bytes, or None for a deletion, by path. Returns the commit's id."""
        for path, content in files.items():
            file = self.folder / path
            file.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                file.unlink()
            else:
                file.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        at = at if "T" in at else f"{at}T12:00:00Z"
        self.git("add", "--all")
        self.git("commit", "--quiet", "--allow-empty", "--message", at, at=at)
        return self.git("rev-parse", "HEAD").strip()


def _signature(at):
    return ("NAME", "test"), ("EMAIL", "test@example.invalid"), ("DATE", at)
