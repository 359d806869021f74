from pathlib import Path

import pytest

from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.atomic import AtomicWrite, atomic_write, delete_published


def publish(target, files):
    with atomic_write(str(target)) as draft:
        for name, text in files.items():
            storage.write_text(f"{draft.folder}/{name}", text)
        draft.publish_folder(files, "index")


def contents(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_publishing_replaces_our_files_and_keeps_the_users(tmp_path):
    publish(tmp_path / "data", {"train/a": "old", "index": "old"})
    (tmp_path / "data/train/notes").write_text("mine")
    publish(tmp_path / "data", {"train/b": "new", "index": "new"})
    assert contents(tmp_path / "data") == {"train/b": "new", "index": "new", "train/notes": "mine"}


def test_a_users_file_is_never_overwritten(tmp_path):
    (tmp_path / "index").write_text("mine")
    with pytest.raises(ChurncastError, match="not written by churncast"):
        publish(tmp_path, {"index": "new"})
    assert contents(tmp_path) == {"index": "mine"}


def test_a_failure_leaves_the_last_good_results_and_nothing_else(tmp_path):
    publish(tmp_path / "data", {"index": "good"})
    with pytest.raises(AttributeError):
        publish(tmp_path / "data", {"index": "half", "other": None})
    assert contents(tmp_path) == {"data/index": "good"}
    assert [path.name for path in tmp_path.iterdir()] == ["data"]


def test_the_next_run_clears_a_killed_runs_draft(tmp_path):
    killed = AtomicWrite(str(tmp_path / "data"))
    storage.write_text(f"{killed.folder}/half", "")
    publish(tmp_path / "data", {"index": "good"})
    assert not Path(killed.folder).exists()


def test_withdrawing_leaves_no_folder_inventory_or_draft(tmp_path):
    publish(tmp_path / "model", {"saved/variables/a": "old", "index": "old"})
    for target in ("model", "model/.churncast-files.json"):
        storage.write_text(AtomicWrite(str(tmp_path / target)).file, "a killed run's")
    delete_published(str(tmp_path / "model"))
    assert list(tmp_path.iterdir()) == []


def test_withdrawing_keeps_the_users_files_and_folders(tmp_path):
    model = tmp_path / "model"
    publish(model, {"saved/variables/a": "old", "index": "old"})
    (model / "index").unlink()
    for name in ("saved/notes", "index/notes"):
        storage.write_text(str(model / name), "mine")
    for folder in (model / "empty", tmp_path / "other"):
        folder.mkdir()
    for name in ("model", "other", "missing"):
        delete_published(str(tmp_path / name))
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*")} == {
        "model",
        "model/empty",
        "model/index",
        "model/index/notes",
        "model/saved",
        "model/saved/notes",
        "other",
    }
