import json
import os
import sys
import zipfile
from pathlib import Path

import pytest

from concelier_pipeline.stages.observe.inbox import folder as inbox_folder
from concelier_pipeline.stages.observe.inbox import reading as stage
from concelier_pipeline.stages.observe.inbox.folder import ready_drops
from concelier_pipeline_tests.support.records import osv


def record(name):
    return json.dumps(osv(f"GHSA-{name}"))


def read(pipeline):
    with pipeline.open() as run:
        return stage.read_inbox(run)


def stored(pipeline):
    return {observation["advisoryId"].removeprefix("GHSA-") for observation in pipeline.export("observations")}


def visible(inbox):
    return sorted(path.name for path in inbox.glob("[!.]*"))


def test_stored_files_are_moved_aside_and_read_once(pipeline, inbox):
    (inbox / "deep").mkdir()
    (inbox / "deep/one.json").write_text(record("one"))
    (inbox / os.fsdecode(b"caf\xe9!.json")).write_text(record("two"))
    assert read(pipeline).added == 2
    assert visible(inbox) == ["deep"]
    assert [file.read_text() for file in inbox.glob(".done/*/deep/one.json")] == [record("one")]
    assert ready_drops(pipeline.settings, "default") == []


def test_a_fresh_file_waits_even_with_an_old_date(embedded, inbox, monkeypatch):
    monkeypatch.setattr(inbox_folder, "QUIET_SECONDS", 3600)
    (inbox / "one.json").write_text(record("one"))
    os.utime(inbox / "one.json", (0, 0))
    assert read(embedded).read == 0
    assert visible(inbox) == ["one.json"]


@pytest.mark.parametrize("name", [".one.json.Xa3", "one.json.part", "one.json.crdownload", "one.json~"])
def test_a_file_under_a_temporary_name_waits(embedded, inbox, name):
    (inbox / name).write_text(record("one"))
    assert ready_drops(embedded.settings, "default") == []


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells that a file is open for writing")
def test_a_writer_may_pause_for_as_long_as_it_likes(embedded, inbox):
    with (inbox / "slow.jsonl").open("w") as file:
        print(record("one"), file=file, flush=True)
        assert read(embedded).read == 0
        print(record("two"), file=file)
    read(embedded)
    assert stored(embedded) == {"one", "two"}


def test_a_rejected_file_stays_with_its_cause_until_it_is_mended(pipeline, inbox):
    (inbox / "cut.json").write_text(record("one")[:20])
    report = read(pipeline)
    assert report.rejected == 1
    assert report.rejections[0].removeprefix(f"{inbox}/") in (inbox / "cut.json.rejected.txt").read_text()
    assert ready_drops(pipeline.settings, "default") == []
    (inbox / "cut.json").write_text(record("one"))
    read(pipeline)
    assert (stored(pipeline), visible(inbox)) == ({"one"}, [])


def test_deleting_the_note_has_a_file_read_again(embedded, inbox):
    (inbox / "cut.json").write_text('{"id": ')
    read(embedded)
    (inbox / "cut.json.rejected.txt").unlink()
    assert read(embedded).rejected == 1
    assert visible(inbox) == ["cut.json", "cut.json.rejected.txt"]


def test_an_archive_with_one_bad_member_gives_the_rest_and_names_it(embedded, inbox):
    with zipfile.ZipFile(inbox / "new!.zip", "w") as archive:
        archive.writestr("good.json", record("one"))
        archive.writestr("bad\x1b[2J.json", '{"id": ')
    read(embedded)
    assert stored(embedded) == {"one"}
    assert "new!.zip!bad\\x1b[2J.json: " in (inbox / "new!.zip.rejected.txt").read_text()


def test_links_pipes_and_other_files_are_left_with_a_note(embedded, inbox, tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/one.json").write_text(record("one"))
    (inbox / "folder").symlink_to(tmp_path / "outside")
    (inbox / "link.json").symlink_to(tmp_path / "outside/one.json")
    os.mkfifo(inbox / "pipe.json")
    (inbox / "scores.csv").write_text("id,score")
    assert (read(embedded).rejected, stored(embedded)) == (4, set())
    assert "links are not followed" in (inbox / "link.json.rejected.txt").read_text()
    assert len(visible(inbox)) == 8
    assert ready_drops(embedded.settings, "default") == []


def _rewrite(path):
    path.write_text(record("second"))


def _drop_again(path):
    _rewrite(draft := path.with_name(".draft"))
    draft.replace(path)


@pytest.mark.parametrize("change", [_rewrite, _drop_again])
@pytest.mark.parametrize("moment", ["once it is read", "as it is moved"])
def test_a_file_changed_during_a_run_is_read_by_the_next(embedded, inbox, monkeypatch, change, moment):
    file = inbox / "same.json"
    file.write_text(record("first"))
    observe, rename = stage.observe, Path.rename
    with monkeypatch.context() as patch:
        if moment == "once it is read":
            patch.setattr(stage, "observe", lambda *args: (observe(*args), change(file))[0])
        else:
            patch.setattr(Path, "rename", lambda path, target: (path == file and change(file), rename(path, target)))
        read(embedded)
    assert stored(embedded) == {"first"}
    read(embedded)
    assert (stored(embedded), visible(inbox)) == ({"first", "second"}, [])


def test_a_run_that_cannot_store_leaves_every_file_in_place(embedded, inbox, monkeypatch):
    (inbox / "one.json").write_text(record("one"))

    def full_disk(*_):
        raise OSError("no space left")

    with monkeypatch.context() as patch:
        patch.setattr("concelier_pipeline.stages.observe.stage.seal_intake", full_disk)
        with pytest.raises(OSError, match="no space"):
            read(embedded)
    assert visible(inbox) == ["one.json"]
    assert read(embedded).added == 1


def test_a_file_with_no_advisory_stays_with_a_note_and_an_empty_list_is_done(embedded, inbox):
    (inbox / "error.json").write_text('{"message": "Bad credentials"}')
    (inbox / "none.json").write_text("[]")
    observed = read(embedded)
    assert (observed.rejected, observed.skipped) == (1, 1)
    assert "saved API error" in (inbox / "error.json.rejected.txt").read_text()
    assert [file.name for file in inbox.glob(".done/*/*")] == ["none.json"]
