import os
import threading

import pytest

from concelier_pipeline.feeds import limits
from concelier_pipeline.feeds.files import iter_files
from concelier_pipeline.model.reading import InputFile

RECORD = b'{"id": "A-1"}'


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def write(folder, *names, data=RECORD):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def listing(folder):
    return [(file.name.removeprefix(f"{folder}/"), file.error or file.data) for file in iter_files([folder])]


def test_a_folders_files_come_sorted_and_then_its_folders(folder):
    names = ["b.JSON", "c.yml", "d.json.txt", "download", "a/x.jsonl", "a/deep/y.json", "e/z.yaml"]
    write(folder, *reversed(names))
    assert listing(folder) == [(name, RECORD) for name in names]


def test_what_is_no_advisory_by_name_is_counted_unread(folder):
    files = [".DS_Store", "._a.json", "LICENSE", "README.md", "a.json.part", "scores.tsv.gz"]
    write(folder, *files, ".concelier/a.json", ".git/a.json", ".git/b/c.json", "__MACOSX/a.json", "index/vulns.json")
    write(folder, "Makefile", data=b"all:\n")
    skipped = [*files, "Makefile", ".concelier", ".git", "__MACOSX", "index/vulns.json"]
    assert sorted(listing(folder)) == sorted((name, b"") for name in skipped)


def test_a_named_file_is_read_whatever_its_name(folder):
    write(folder, "README.md")
    name = str(folder / "README.md")
    assert list(iter_files([folder / "README.md"])) == [InputFile(name, RECORD, root=name)]


def test_a_named_pipe_is_read_only_when_named(folder):
    pipe = folder / "pipe.json"
    os.mkfifo(pipe)
    assert listing(folder) == [("pipe.json", b"")]
    writer = threading.Thread(target=pipe.write_bytes, args=[RECORD])
    writer.start()
    assert [file.data for file in iter_files([pipe])] == [RECORD]
    writer.join()


def test_links(folder):
    write(folder, "a/x.json")
    (folder / "a/up").symlink_to(folder)
    (folder / "dead.json").symlink_to("nowhere")
    (folder / "loop").symlink_to("loop")
    assert listing(folder) == [
        ("dead.json", "cannot be read: No such file or directory"),
        ("loop", b""),
        ("a/x.json", RECORD),
    ]


def test_an_empty_or_missing_file_is_an_error_and_the_rest_goes_on(folder):
    write(folder, "a.json", "b.jsonl", data=b"")
    write(folder, "c.json")
    assert [file.error for file in iter_files([folder / "gone", folder])] == [
        "cannot be read: No such file or directory",
        "the file is empty",
        None,
        None,
    ]


@pytest.mark.skipif(os.geteuid() == 0, reason="root may read anything")
def test_a_forbidden_file_or_folder_is_an_error(folder):
    write(folder, "a.json", "b/c.json")
    for name in ("a.json", "b"):
        (folder / name).chmod(0)
    found = listing(folder)
    (folder / "b").chmod(0o700)
    assert found == [(name, "cannot be read: Permission denied") for name in ("a.json", "b")]


def test_a_name_that_is_no_utf8_becomes_text(folder):
    write(folder, os.fsdecode(b"caf\xe9.json"))
    assert listing(folder) == [("caf\\xe9.json", RECORD)]


def test_the_size_limit(folder):
    write(folder, "a.json")
    os.truncate(folder / "a.json", limits.MAX_FILE_SIZE + 1)
    assert listing(folder) == [("a.json", "larger than the limit of 1,024 MiB")]
