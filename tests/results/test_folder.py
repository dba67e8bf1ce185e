import errno
import json
import os
import shutil
from pathlib import Path

import pytest

from ipod_cli import InputError, IpodError
from ipod_cli.results.store.folder import Contents, OutputFolder
from ipod_cli.results.store.subfolders import named_after_files, named_after_groups
from ipod_cli.results.store.summary import read_summary


def contents(run, *names, **subfolders):
    """Files of one size, whose text says which run wrote them."""
    return Contents({"run": run}, dict.fromkeys(names, lambda path: path.write_text(run)), subfolders)


def publish(folder, what, **settings):
    with OutputFolder(folder, **settings) as output:
        output.publish(what)


def listing(folder):
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*")}


def test_a_rerun_replaces_the_earlier_files_and_no_others(tmp_path):
    publish(tmp_path, contents("1", "a", "b", gone=contents("1", "c"), shared=contents("1", "c")))
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "shared" / "mine").write_text("mine")
    publish(tmp_path, contents("2", "a", new=contents("2", "c")))
    ours = {"a", "summary.json", "new/c", "new/summary.json"}
    assert listing(tmp_path) == ours | {"new", "mine", "shared", "shared/mine"}
    assert set(read_summary(tmp_path)["files"]) == ours
    assert read_summary(tmp_path / "new")["files"] == ["c", "summary.json"]


@pytest.mark.parametrize("name", ["a", "summary.json"])
def test_a_users_file_takes_force(tmp_path, name):
    (tmp_path / name).write_text('{"files": ["a"]}')
    with pytest.raises(InputError, match="--force"):
        publish(tmp_path, contents("1", "a"))
    assert listing(tmp_path) == {name}
    publish(tmp_path, contents("1", "a"), force=True)
    assert read_summary(tmp_path)["run"] == "1"


def test_a_file_that_appears_during_the_writing_is_not_overwritten(tmp_path):
    def write(path):
        path.write_text("ours")
        (tmp_path / "a").write_text("mine")

    with pytest.raises(InputError, match="--force"):
        publish(tmp_path, Contents({}, {"a": write}))
    assert (tmp_path / "a").read_text() == "mine"


def test_an_input_is_neither_overwritten_nor_removed(tmp_path):
    folder, link = tmp_path / "out", tmp_path / "link"
    publish(folder, contents("1", "data"))
    link.symlink_to(folder / "data")
    with pytest.raises(InputError, match="is an input"):
        publish(folder, contents("2", "data"), force=True, inputs=[link])
    publish(folder, contents("2", "a"), inputs=[link])
    assert link.read_text() == "1"


def test_an_edited_list_of_files_cannot_reach_outside(tmp_path):
    folder, outside = tmp_path / "out", tmp_path / "outside"
    outside.write_text("mine")
    folder.mkdir()
    (folder / "up").symlink_to(tmp_path)
    files = ["../outside", str(outside), "up/outside", "..", "", 3, "summary.json"]
    (folder / "summary.json").write_text(json.dumps({"format_version": 1, "files": files}))
    publish(folder, contents("1", "a"))
    assert outside.read_text() == "mine"


def test_a_folder_in_use_is_refused_and_then_free(tmp_path):
    with OutputFolder(tmp_path) as first:
        with pytest.raises(IpodError, match="in use"):
            publish(tmp_path, contents("2", "a"))
        first.publish(contents("1", "a"))
    publish(tmp_path, contents("3", "a"))
    assert listing(tmp_path) == {"a", "summary.json"}


def test_a_failed_write_leaves_the_earlier_result_and_no_new_folder(tmp_path):
    def fill_disk(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    publish(tmp_path, contents("1", "a"))
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(IpodError, match="No space left"):
            publish(folder, Contents({}, {"a": fill_disk}))
    assert listing(tmp_path) == {"a", "summary.json"}
    assert (tmp_path / "a").read_text() == "1"


def test_every_state_between_renames_is_whole_or_detected_and_can_be_rerun(tmp_path, monkeypatch):
    folder, states = tmp_path / "out", []
    publish(folder, contents("1", "a", "b", inner=contents("1", "c", "d")))

    def recording(operation):
        def record(*args, **settings):
            states.append(shutil.copytree(folder, tmp_path / f"state{len(states)}"))
            return operation(*args, **settings)

        return record

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", recording(Path.replace))
        patch.setattr(Path, "unlink", recording(Path.unlink))
        publish(folder, contents("2", "a", "e", inner=contents("2", "c", "d")))

    seen = set()
    for state in states:
        for part in (state, state / "inner"):
            try:
                summary = read_summary(part)
            except InputError:
                seen.add("detected")
                continue
            seen.add(summary["run"])
            assert {(part / name).read_text() for name in summary["file_bytes"] if ".json" not in name} == {
                summary["run"]
            }
        publish(state, contents("3", "a"))
        assert listing(state) == {"a", "summary.json"}
    assert seen == {"1", "detected", "2"}


def test_subfolders_take_the_files_names_without_extensions():
    assert list(named_after_files(["x/2024.01.02.csv", "b.tsv.gz", "-"])) == ["2024.01.02", "b", "stdin"]


@pytest.mark.parametrize(
    "group", ["..", ".", "", "../up", "/root", "a\\b", "a\0b", ".ipod-staging", "é" * 300]
)
def test_a_groups_name_stays_inside_the_folder(tmp_path, group):
    (name,) = named_after_groups([group])
    (tmp_path / name).mkdir()
    assert listing(tmp_path) == {name}
    assert not name.startswith(".")


@pytest.mark.parametrize("groups", [["é", "e\u0301"], ["Tumour", "tumour"]])
def test_a_clash_of_subfolders_is_refused(groups):
    with pytest.raises(InputError, match="would share"):
        named_after_groups(groups)


def test_groups_that_differ_only_in_unsafe_characters_get_a_subfolder_each():
    assert named_after_groups(["<5", ">5", "a/b"]) == {"%3C5": "<5", "%3E5": ">5", "a_b": "a/b"}


@pytest.mark.parametrize("character", "\x1b\x7f\x85\x9b\u061c\u200f\u2028\u202e\u2066")
def test_a_subfolders_name_has_nothing_that_a_terminal_obeys(character):
    assert list(named_after_groups([f"a{character}b"])) == ["a_b"]


def test_all_is_on_the_device_before_the_summary_appears(tmp_path, monkeypatch):
    folder, events, rename = tmp_path / "out", [], Path.replace
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(Path, "replace", lambda source, target: events.append(rename(source, target)))
    publish(folder, contents("1", "a", inner=contents("1", "b")))
    last = events.index(folder / "summary.json")
    for name in ("a", "inner/b", "inner/summary.json", "summary.json"):
        path = folder / name
        renamed = events.index(path)
        assert path.stat().st_ino in events[:renamed]
        assert path.parent.stat().st_ino in events[renamed : last if renamed < last else None]
    assert tmp_path.stat().st_ino in events


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_failed_flush_keeps_the_earlier_result(tmp_path, monkeypatch):
    publish(tmp_path, contents("1", "a"))
    monkeypatch.setattr(os, "fsync", failing(errno.EIO))
    with pytest.raises(IpodError, match="cannot write"):
        publish(tmp_path, contents("2", "a"))
    assert (tmp_path / "a").read_text() == "1"


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, errno.EBADF])
def test_runs_stay_apart_on_a_file_system_without_locks_or_flushing(tmp_path, monkeypatch, code):
    monkeypatch.setattr("fcntl.flock", failing(code))
    monkeypatch.setattr(os, "fsync", failing(errno.EINVAL))

    def overtaken(path):
        path.write_text("1")
        publish(tmp_path, contents("2", "a", "b"))

    publish(tmp_path, Contents({"run": "1"}, {"a": overtaken}))
    assert listing(tmp_path) == {"a", "summary.json"}
    assert (tmp_path / "a").read_text() == read_summary(tmp_path)["run"] == "1"
