"""Holds the packages and files of one `concelier match`, which are read alike here and on a server."""

from typing import Annotated

from msgspec import Meta, Struct

from concelier_pipeline.formats.sbom import Sbom, read_sbom
from concelier_pipeline.formats.vex import read_vex
from concelier_pipeline.queries.match.vex import Vex


class SentFile(Struct, frozen=True, forbid_unknown_fields=True):
    """A file as it was saved, in any format that a match reads. `data` is base64."""

    name: str
    data: bytes


_Files = Annotated[list[SentFile], Meta(max_length=100)]


class SentFiles(Struct, frozen=True, forbid_unknown_fields=True, rename="camel"):
    """Holds what `concelier match --server` sends. If it has no SBOM and no purl, the watch's SBOM is checked."""

    sbom_files: _Files
    purls: list[str] = []
    vex_files: _Files = []
    product: str | None = None

    def sboms(self) -> list[Sbom]:
        return [read_sbom(file.data, file.name)._replace(file=file.name) for file in self.sbom_files]

    def vex(self) -> Vex:
        return Vex([statement for file in self.vex_files for statement in read_vex(file.data, file.name)], self.product)
