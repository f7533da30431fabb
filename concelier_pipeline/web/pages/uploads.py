"""The files that people have dropped on the page. They are kept for a while, so that the findings have an address."""

import re
from contextlib import suppress
from pathlib import Path

from concelier_pipeline.model.canonical import sha256_hex
from concelier_pipeline.model.errors import NotFoundError
from concelier_pipeline.model.files import make_folder, written_whole
from concelier_pipeline.store.packing import compress, decompress

MOST_KEPT = 50


def _folder(home: Path, tenant: str) -> Path:
    return home / "uploads" / tenant


def keep(home: Path, tenant: str, data: bytes) -> str:
    """Gives its name."""
    folder, name = _folder(home, tenant), sha256_hex(data)[:32]
    make_folder(home, folder)
    with written_whole(folder / name, mode=0o600) as file:
        file.write(compress(data))
    # Another worker may be removing the same.
    with suppress(FileNotFoundError):
        for old in sorted(folder.glob("[0-9a-f]*"), key=lambda one: one.stat().st_mtime_ns)[:-MOST_KEPT]:
            old.unlink()
    return name


def kept(home: Path, tenant: str, name: str) -> bytes:
    with suppress(FileNotFoundError):
        if re.fullmatch("[0-9a-f]{32}", name):
            return decompress((_folder(home, tenant) / name).read_bytes())
    raise NotFoundError(f"that file is not here; only the last {MOST_KEPT} are kept. Drop it on the page again.")
