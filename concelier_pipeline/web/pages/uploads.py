"""Stores the files that people upload to the check page. They are kept for a while, so that the findings have a URL."""

import re
from contextlib import suppress
from pathlib import Path

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.files import atomic_write, make_folder
from concelier_pipeline.store.packing import compress, decompress

MOST_KEPT = 50


def _folder(home: Path, tenant: str) -> Path:
    return home / "uploads" / tenant


def keep(home: Path, tenant: str, uploader: str, data: bytes) -> str:
    """Stores a file and returns its name. To make room, only the same uploader's oldest files are deleted."""
    folder, name = _folder(home, tenant) / uploader, sha256_hex(data)[:32]
    make_folder(home, folder)
    with atomic_write(folder / name, mode=0o600) as file:
        file.write(compress(data))
    # Another worker may be deleting the same files.
    with suppress(FileNotFoundError):
        for old in sorted(folder.glob("[0-9a-f]*"), key=lambda path: path.stat().st_mtime_ns)[:-MOST_KEPT]:
            old.unlink()
    return name


def kept(home: Path, tenant: str, name: str) -> bytes:
    """Returns the file of this name, whoever uploaded it. Release 0.2 kept files in the tenant's folder itself."""
    if re.fullmatch("[0-9a-f]{32}", name):
        for path in _folder(home, tenant).glob(f"**/{name}"):
            with suppress(FileNotFoundError):
                return decompress(path.read_bytes())
    raise NotFoundError(
        f"that file is not here; only each token's last {MOST_KEPT} are kept. Drop it on the page again."
    )
