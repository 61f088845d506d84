"""Saving onto pipes, and onto files that are not the saver's own."""

import errno
import os
import stat
import tempfile

import pytest

import fastlr

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs pipes and owners")
MODEL = fastlr.Ridge(2.0).fit([[0], [1], [2]], [0, 2, 4])


@pytest.fixture
def path(tmp_path):
    """An older file of other content."""
    fastlr.Ridge(7.0).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_pipes_and_nameless_files_are_written_through(path):
    MODEL.save(path)
    os.mkfifo(pipe := path.with_name("pipe"))
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        MODEL.save(pipe)
        assert reader.read() == path.read_bytes()
    assert pipe.is_fifo()
    with tempfile.TemporaryFile(dir=path.parent) as file:
        MODEL.save(f"/dev/fd/{file.fileno()}")
        assert file.read() == path.read_bytes()


def test_the_owner_and_the_mode_are_kept(path):
    if os.geteuid():
        pytest.skip("only root can give a file away")
    os.chown(path, 1234, 5678)
    path.chmod(0o640)
    MODEL.save(path)
    status = path.stat()
    assert (status.st_uid, status.st_gid, stat.S_IMODE(status.st_mode)) == (1234, 5678, 0o640)
    assert fastlr.load(path).alpha == 2


@pytest.mark.parametrize("code", [errno.EPERM, errno.EBUSY])
def test_a_file_that_cannot_be_replaced_is_written_in_place(path, monkeypatch, code):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    inode = path.stat().st_ino
    monkeypatch.setattr(os, "replace", refuse)
    MODEL.save(path)
    assert (fastlr.load(path).alpha, path.stat().st_ino, list(path.parent.iterdir())) == (2, inode, [path])


def test_the_file_is_synced_before_the_rename_and_its_folder_after(path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((os.fstat(file).st_ino, fastlr.load(path).alpha)))
    MODEL.save(path)
    assert synced == [(path.stat().st_ino, 7), (path.parent.stat().st_ino, 2)]
