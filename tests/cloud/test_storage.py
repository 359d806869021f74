"""Folders in a bucket, which are only names that start alike unless a marker object says so."""

import os

import pytest

from churncore.errors import ChurncastError
from churncore.io import storage
from churncore.io.atomic import AtomicWrite, atomic_write, delete_published, write_atomically
from churncore.io.tables.reading import source_files

DATA = ["dt=1/x.csv", "dt=2/x.csv", "dt=3/hour=0/x.csv", "dt=3/x.csv", "top.csv"]
NOT_DATA = [".x.csv.draft-0123abcd/x.csv", "dt=1/_SUCCESS"]


@pytest.fixture
def partitions(bucket):
    for name in DATA + NOT_DATA:
        storage.write_text(f"{bucket}/{name}", "id\n1\n")
    system, inner = storage.locate(bucket)
    system.create_dir(f"{inner}/dt=2")  # Only this partition has a marker.
    return bucket


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("dt=*/x.csv", ["dt=1/x.csv", "dt=2/x.csv", "dt=3/x.csv"]),
        ("*/*.csv", ["dt=1/x.csv", "dt=2/x.csv", "dt=3/x.csv"]),
        ("dt=*/hour=*/x.csv", ["dt=3/hour=0/x.csv"]),
        ("dt=[23]/", DATA[1:4]),
        ("*", DATA),
        ("", DATA),
    ],
)
def test_a_glob_or_a_folder_gives_the_files_of_every_partition(partitions, pattern, names):
    found = source_files(f"{partitions}/{pattern}")
    assert found == [f"{partitions}/{name}" for name in names]


def test_a_glob_may_start_at_the_top_of_a_bucket(partitions):
    assert source_files(f"{partitions[:-1]}*/dt=1/x.csv") == [f"{partitions}/dt=1/x.csv"]


def test_one_level_is_listed_without_what_lies_below_it(partitions, monkeypatch):
    host = os.environ["STORAGE_EMULATOR_HOST"].removeprefix("http://")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", host)
    assert storage.names_in(f"{partitions}/dt=3", False) == {"hour=0": False, "x.csv": True}
    assert storage.names_in(f"{partitions}/dt=2/", False) == {"x.csv": True}
    assert storage.names_in(f"{partitions}/dt=", False) == {}


def test_a_glob_in_a_missing_bucket_says_so(stand_ins):
    with pytest.raises(ChurncastError, match="no such bucket"):
        source_files("gs://missing/dt=*/x.csv")


def test_deleting_a_folder_takes_all_below_it_and_spares_a_longer_name(bucket):
    for name in ("data/a", "data/train/b", "data2/c"):
        storage.write_text(f"{bucket}/{name}", "")
    storage.delete(f"{bucket}/data")
    assert storage.files_in(bucket) == ["data2/c"]


def test_no_draft_stays_in_a_bucket(bucket):
    storage.write_text(AtomicWrite(f"{bucket}/p.csv").file, "a killed run's customers")
    with atomic_write(f"{bucket}/p.csv") as draft:
        storage.write_text(f"{draft.folder}/parts/0", "a worker's customers")
        storage.write_text(draft.file, "whole")
        draft.publish_file()
    assert storage.files_in(bucket) == ["p.csv"]


def test_a_write_spares_the_draft_of_another_file(bucket):
    other = AtomicWrite(f"{bucket}/other.csv")
    storage.write_text(other.file, "in progress")
    write_atomically(f"{bucket}/p.csv", "whole")
    assert storage.read_text(other.file) == "in progress"


def test_withdrawing_from_a_bucket_leaves_only_the_users_files(bucket):
    with atomic_write(f"{bucket}/backtest") as draft:
        storage.write_text(f"{draft.folder}/saved/a", "ours")
        draft.publish_folder(["saved/a"], "saved/a")
    storage.write_text(f"{bucket}/backtest/saved/notes", "mine")
    delete_published(f"{bucket}/backtest")
    assert storage.files_in(bucket) == ["backtest/saved/notes"]
