import bz2
import gzip
import io
import lzma
import random
import tarfile
import zipfile

import pytest
import zstandard

from concelier_pipeline.feeds import limits
from concelier_pipeline.feeds.files import iter_files

RECORD = b'{"id": "A-1"}'
LARGE = b'{"id": "%s"}' % random.Random(1).randbytes(600_000).hex().encode()
TWO = {"a.json": RECORD, "dir/b.json": b'{"id": "B-1"}'}


def zipped(members, method=zipfile.ZIP_DEFLATED):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(zipfile.ZipInfo(name), data, method)
    return buffer.getvalue()


def tarred(members):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


@pytest.fixture
def unpacked(tmp_path):
    def unpack(data, name="input"):
        (tmp_path / name).write_bytes(data)
        files = iter_files([tmp_path / name])
        return [(file.name.removeprefix(str(tmp_path / name)), file.error or file.data) for file in files]

    return unpack


def inside(members, prefix=""):
    return [(f"{prefix}!{name}", data) for name, data in members.items()]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_a_zip(unpacked, method):
    members = TWO | {"é.json": LARGE}
    assert unpacked(zipped({"dir/": b""} | members, method)) == inside(members)


def test_a_zip64_with_many_members(unpacked, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 5)
    members = {f"{number}.json": RECORD for number in range(2500)}
    data = zipped(members)
    assert b"PK\x06\x06" in data
    assert unpacked(data) == inside(members)


@pytest.mark.parametrize("compress", [bytes, gzip.compress, bz2.compress, lzma.compress, zstandard.compress])
def test_compressed_files_and_tars(unpacked, compress):
    assert unpacked(compress(RECORD)) == [("", RECORD)]
    assert unpacked(compress(tarred(TWO))) == inside(TWO)


def test_nested_archives(unpacked):
    members = {"large.json": LARGE, "a.json": RECORD}
    data = zipped({"cves.zip": zipped(members, zipfile.ZIP_STORED), "c.json.gz": gzip.compress(RECORD)})
    assert unpacked(data) == [*inside(members, "!cves.zip"), ("!c.json.gz", RECORD)]
    assert unpacked(gzip.compress(tarred({"a.zip": zipped(TWO)}))) == inside(TWO, "!a.zip")


@pytest.mark.parametrize("pack", [zipped, tarred])
def test_litter_is_counted_unread_and_paths_are_only_names(unpacked, pack, tmp_path):
    names = ["__MACOSX/._a.json", "._a.json", "r/.git/a.json", "r/.git/b.json", "README", "../a.json"]
    skipped = dict.fromkeys(["__MACOSX", "._a.json", "r/.git", "README"], b"")
    assert unpacked(pack(dict.fromkeys(names, RECORD))) == inside(skipped | {"../a.json": RECORD})
    assert not (tmp_path.parent / "a.json").exists()


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize(("offset", "words"), [(8, "encrypted"), (10, "not supported"), (16, "CRC")])
@pytest.mark.parametrize("content", [RECORD, LARGE], ids=["small", "large"])
def test_a_bad_member_costs_only_itself(unpacked, method, offset, words, content):
    data = bytearray(zipped({"a.json": content, "b.json": RECORD}, method))
    data[data.index(b"PK\x01\x02") + offset] ^= 1
    (name, error), second = unpacked(data)
    assert (name, second) == ("!a.json", ("!b.json", RECORD))
    assert words in error


@pytest.mark.parametrize(
    "data",
    [
        zipped(TWO)[:-30],
        zipped({"a.zip": zipped(TWO), "b.json": RECORD}, zipfile.ZIP_STORED)[:-130],
        tarred(TWO)[:1024],
        tarred(TWO)[:1100],
        tarred(TWO)[:1540],
        gzip.compress(tarred(TWO))[:-4],
        gzip.compress(RECORD)[:-4],
        lzma.compress(RECORD)[:-4],
    ],
    ids=range(8),
)
def test_a_cut_archive_is_an_error(unpacked, data):
    name, error = unpacked(data)[-1]
    assert name == ""
    assert error.startswith("broken or truncated archive")


def test_an_error_page_saved_as_an_archive(unpacked):
    assert unpacked(b"<html>", "all.zip") == [("", "not a zip or tar archive, despite its name")]


def test_the_nesting_limit(unpacked):
    data = RECORD
    for _ in range(limits.MAX_ARCHIVE_DEPTH):
        data = gzip.compress(data)
    assert unpacked(data) == [("", RECORD)]
    assert "nested more than 6 deep" in unpacked(gzip.compress(data))[0][1]


def test_the_expansion_limit(unpacked, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", limits.MIB)
    bomb = b" " * 4 * limits.MIB
    refusal = "expands to more than 300 times its size, which is the limit"
    assert unpacked(gzip.compress(bomb)) == [("", refusal)]
    assert unpacked(zipped({"a.json": bomb, "b.json": RECORD})) == inside({"a.json": refusal, "b.json": RECORD})
    many = zipped({f"{number}.json": bomb[: limits.MIB] for number in range(20)})
    assert unpacked(many)[-1] == ("", refusal)


def test_the_size_limit_holds_for_what_is_unpacked(unpacked, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_SIZE", limits.MIB)
    for pack in (zipped, tarred):
        found = unpacked(pack({"a.json": LARGE, "b.json": RECORD}))
        assert found == inside({"a.json": "larger than the limit of 1 MiB", "b.json": RECORD})


def test_a_huge_name_or_tar_header_is_refused(unpacked):
    assert "name passes 1,000" in unpacked(zipped({"a" * 1001: RECORD}))[0][1]
    assert "header is larger" in unpacked(tarred({"a" * 2 * limits.MIB: RECORD}))[0][1]


@pytest.mark.parametrize(
    "data", [zipped(TWO), zipped(TWO, zipfile.ZIP_LZMA), gzip.compress(tarred(TWO), mtime=0)], ids=range(3)
)
def test_no_damaged_byte_changes_a_member_silently(unpacked, data):
    for at in range(4, len(data)):
        damaged = bytearray(data)
        damaged[at] ^= 0x55
        contents = [content for _, content in unpacked(damaged)]
        if not any(isinstance(content, str) for content in contents):
            # A damaged name can make a member count as skipped.
            assert all(found in (right, b"") for found, right in zip(contents, TWO.values(), strict=True)), at
