"""Writes a small bare git repository.

The objects are written without git, so that no setting, hook or version of the user's git can change a commit's hash.
"""

import hashlib
import zlib
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path


def write_repository(path: Path, commits: Iterable[tuple[str, str, bytes]]) -> None:
    """Writes the branch `main`. Each commit is given as its time and the name and bytes of the file that it writes."""
    blobs: dict[str, str] = {}
    head = ""
    for at, name, content in commits:
        message = f"{'Revise' if name in blobs else 'Add'} {name}"
        blobs[name] = _write_object(path, "blob", content)
        entries = b"".join(f"100644 {file}\0".encode() + bytes.fromhex(blobs[file]) for file in sorted(blobs))
        signature = f"Example database <advisories@example.org> {int(datetime.fromisoformat(at).timestamp())} +0000"
        lines = [f"tree {_write_object(path, 'tree', entries)}", *([f"parent {head}"] if head else [])]
        lines += [f"author {signature}", f"committer {signature}", "", message, ""]
        head = _write_object(path, "commit", "\n".join(lines).encode())
    (path / "refs/heads").mkdir(parents=True)
    (path / "refs/heads/main").write_text(f"{head}\n")
    (path / "HEAD").write_text("ref: refs/heads/main\n")
    (path / "config").write_text("[core]\n\trepositoryformatversion = 0\n\tbare = true\n")


def _write_object(repository: Path, kind: str, content: bytes) -> str:
    stored = f"{kind} {len(content)}\0".encode() + content
    object_id = hashlib.sha1(stored, usedforsecurity=False).hexdigest()
    file = repository / "objects" / object_id[:2] / object_id[2:]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(zlib.compress(stored))
    return object_id
