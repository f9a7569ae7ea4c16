import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from quickset.runtime import atomic, drafts
from quickset.runtime.atomic import replacing
from quickset.runtime.drafts import ClaimedError, claim

posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and devices")
HOLDER = """
import sys, pathlib
from quickset.runtime.atomic import replacing
from quickset.runtime.drafts import claim
with claim(path := pathlib.Path(sys.argv[1])), replacing(path) as draft:
    draft.write_text("half")
    print(flush=True)
    input()
"""


def write(path, text="new", **options):
    with replacing(path, **options) as draft:
        draft.write_text(text)


@posix
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o664, 0o400])
def test_a_replaced_file_keeps_its_mode_and_its_draft_is_private(tmp_path, mode):
    write(path := tmp_path / "a", "old")
    path.chmod(mode)
    os.utime(path, (0, 0))
    with replacing(path) as draft:
        draft.write_text("new")
        assert not draft.stat().st_mode & 0o077
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", mode)
    assert path.stat().st_mtime > 0 and os.listdir(tmp_path) == ["a"]


@posix
def test_a_new_file_has_the_usual_mode_and_a_link_is_followed(tmp_path):
    (tmp_path / "usual").touch()
    (tmp_path / "link").symlink_to("new")
    write(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


@posix
def test_a_group_that_cannot_be_kept_passes_its_rights_to_no_other(tmp_path, monkeypatch):
    write(path := tmp_path / "a")
    try:
        os.chown(path, -1, group := os.getgid() + 1)
    except PermissionError:
        pytest.skip("needs a second group")
    path.chmod(0o640)
    write(path)
    assert (path.stat().st_gid, path.stat().st_mode & 0o777) == (group, 0o640)
    monkeypatch.setattr(os, "chown", lambda *_: None)
    write(path)
    assert path.stat().st_mode & 0o777 == 0o600


@posix
def test_the_longest_name_can_be_written(tmp_path):
    write(path := tmp_path / ("n" * 255))
    assert path.read_text() == "new"


@pytest.mark.parametrize("name", ["n" * 300, "absent/a", "folder"], ids=lambda name: name[:8])
def test_a_path_that_cannot_be_written_is_named(tmp_path, name):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError) as caught:
        write(tmp_path / name)
    assert caught.value.filename == str(tmp_path / name) and os.listdir(tmp_path) == ["folder"]


@posix
def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="not an ordinary file"):
        write(tmp_path / "pipe")


def test_a_full_disk_names_the_output_and_a_failed_read_its_input(tmp_path):
    write(path := tmp_path / "a", "old")
    with pytest.raises(OSError, match="No space") as caught, replacing(path):
        raise OSError(errno.ENOSPC, "Error writing bytes")
    assert caught.value.filename == str(path)
    with pytest.raises(FileNotFoundError, match="input"), replacing(path):
        (tmp_path / "input").read_bytes()
    assert path.read_text() == "old" and os.listdir(tmp_path) == ["a"]


@pytest.mark.parametrize("has_links", [True, False])
def test_without_overwrite_a_file_that_appears_meanwhile_stays(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise OSError(errno.EPERM, "no links here")

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    with pytest.raises(FileExistsError), replacing(tmp_path / "a", overwrite=False) as draft:
        draft.write_text("late")
        write(tmp_path / "a", "first", overwrite=False)
    assert (tmp_path / "a").read_text() == "first"


def test_a_live_process_keeps_its_claim_and_draft_and_a_killed_one_neither(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "PAUSE_PER_SWEEP", 0)
    words, pipe = [sys.executable, "-c", HOLDER, tmp_path / "a"], subprocess.PIPE
    with subprocess.Popen(words, stdin=pipe, stdout=pipe) as holder:
        holder.stdout.readline()
        write(tmp_path / "b")
        with pytest.raises(ClaimedError), claim(tmp_path / "a"):
            pass
        assert [file.read_text() for file in tmp_path.glob(".*[!k]")] == ["half"]
        holder.kill()
    with claim(tmp_path / "a"):
        write(tmp_path / "b")
    assert os.listdir(tmp_path) == ["b"]


def test_a_claim_has_one_holder_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(drafts, "SECONDS_OF_DOUBT", 0.001)
    (counter := tmp_path / "counter").write_text("0")

    def count(_):
        with suppress(ClaimedError), claim(counter):
            write(counter, str(int(counter.read_text()) + 1))
            return 1
        return 0

    with ThreadPoolExecutor(4) as pool:
        assert sum(pool.map(count, range(200))) == int(counter.read_text()) > 0


def test_on_windows_a_reader_is_waited_for(tmp_path, monkeypatch):
    refusals, replace = [PermissionError(errno.EACCES, "in use")] * 3, Path.replace

    def held(*paths):
        if refusals:
            raise refusals.pop()
        return replace(*paths)

    monkeypatch.setattr(atomic, "IS_WINDOWS", True)
    monkeypatch.setattr(Path, "replace", held)
    with pytest.raises(PermissionError, match="another program has it open"):
        write(tmp_path / "a", patience=0)
    write(tmp_path / "a")
    assert (tmp_path / "a").read_text() == "new"


@pytest.mark.parametrize("name", ["nul", "CON.csv", "com1.tar.gz", "12:30.csv", "a?.qs", "a."])
def test_on_windows_reserved_names_are_refused(tmp_path, monkeypatch, name):
    monkeypatch.setattr(atomic, "IS_WINDOWS", True)
    with pytest.raises(OSError, match="Windows does not allow"):
        write(tmp_path / name)
