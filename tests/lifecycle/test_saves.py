"""A save never undoes another's deletion, and leaves no copy of a deleted record."""

import contextlib
import copy
import errno
import fcntl
import os
import pickle
import shutil
import signal
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import certified
import empirical
from certified import ChangedFileError
from empirical.lifecycle import checkpoint
from tests.lifecycle.support import KINDS, X, Y, load, network

SAVED = Path(__file__).parents[1] / "saved"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def delete_elsewhere(path, key):
    other = load(path)
    other.delete(key)
    other.save(path)


def files_beside(path):
    """Those with anything in them."""
    return {each.name for each in path.parent.iterdir() if each != path and each.stat().st_size}


def test_a_stale_model_and_all_that_is_made_from_it_are_refused(make, path):
    writer = make().fit(X, Y)
    writer.save(path)
    reader = load(path)
    stale = [writer, reader, copy.copy(reader), copy.deepcopy(writer), pickle.loads(pickle.dumps(reader))]
    stale.append(reader.retrained())
    if hasattr(reader, "from_model"):
        stale.append(type(reader).from_model(reader))
    delete_elsewhere(path, 0)
    before = path.read_bytes()
    for model in stale:
        model.delete(1)
        with pytest.raises(ChangedFileError, match="has changed since"):
            model.save(path)
    assert (path.read_bytes(), files_beside(path)) == (before, set())


def test_a_model_saves_again_and_again_and_a_new_fit_replaces_any_file(make, path):
    model = make().fit(X, Y)
    for key in range(3):
        model.delete(key)
        model.save(path)
        model.save(path.with_name("backup"))
    make().fit(X[:9], Y[:9]).save(path)
    with pytest.raises(ChangedFileError):
        model.save(path)
    model.fit(X[:8], Y[:8]).save(path)
    assert len(load(path).ids_) == 8


def test_a_file_is_known_under_every_spelling(path, monkeypatch):
    KINDS["descent"]().fit(X, Y).save(path)
    monkeypatch.chdir(path.parent)
    Path("latest").symlink_to("model")
    Path("here").symlink_to(".")
    Path("sub").mkdir()
    spellings = [path, "model", "./model", "latest", "here/model", "sub/../model"]
    models = [load(spelling) for spelling in spellings]
    for spelling in spellings:
        models[0].save(spelling)
    for model in models[1:]:
        for spelling in spellings:
            with pytest.raises(ChangedFileError):
                model.save(spelling)
    monkeypatch.chdir("sub")
    with pytest.raises(ChangedFileError):
        models[1].save("../model")


def test_a_link_that_now_points_elsewhere_has_changed(path):
    link = path.with_name("latest")
    link.symlink_to(path)
    KINDS["descent"]().fit(X, Y).save(path)
    stale, other = load(link), load(link)
    other.delete(0)
    other.save(path.with_name("newer"))
    link.unlink()
    link.symlink_to(path.with_name("newer"))
    with pytest.raises(ChangedFileError):
        stale.save(link)
    other.save(link)


def test_a_rewrite_of_the_same_size_time_and_inode_is_noticed(path):
    KINDS["descent"]().fit(X, Y).save(path)
    for name, key in [("one", 1), ("other", 2)]:
        model = load(path)
        model.delete(key)
        model.save(path.with_name(name))
    before = path.with_name("other").stat()
    shutil.copyfile(path.with_name("one"), path.with_name("other"))
    os.utime(path.with_name("other"), ns=(before.st_atime_ns, before.st_mtime_ns))
    after = path.with_name("other").stat()
    assert (after.st_size, after.st_ino) == (before.st_size, before.st_ino)
    with pytest.raises(ChangedFileError):
        model.save(path.with_name("other"))


def test_a_touched_file_is_unchanged_a_strangers_is_kept_and_a_removed_one_is_written_anew(path):
    model = KINDS["descent"]().fit(X, Y)
    model.save(path)
    os.utime(path, (0, 0))
    model.save(path)
    path.write_text("notes")
    with pytest.raises(ChangedFileError):
        model.save(path)
    path.unlink()
    model.save(path)
    assert load(path).ids_ == model.ids_


def test_a_file_of_format_1_is_guarded_too(path):
    shutil.copy(SAVED / "1-secret.npz", path)
    stale = load(path)
    delete_elsewhere(path, 0)
    with pytest.raises(ChangedFileError):
        stale.save(path)


def test_a_pickle_holds_nothing_that_was_computed_from_an_old_file(path):
    stamps = set()
    for _ in range(2):
        model = certified.Retrain(KINDS["descent"]().loss).fit(X, Y)
        model.save(path)
        stamps |= set(model.__getstate__()[2].values())
    assert len(stamps) == 2


RACER = """
import os, sys, certified
path = sys.argv[1]
model = certified.load(path)
for racer in range(4):
    if os.fork() == 0:
        for key in range(racer, 12, 4):
            while True:
                model.delete(key)
                try:
                    model.save(path)
                    break
                except certified.ChangedFileError:
                    model = certified.load(path)
        os._exit(0)
sys.exit(any([os.wait()[1] for _ in range(4)]))
"""


def test_no_record_comes_back_when_forked_processes_race(path):
    KINDS["descent"]().fit(X, Y).save(path)
    subprocess.run([sys.executable, "-c", RACER, path], check=True)
    assert (load(path).ids_, files_beside(path)) == ([], set())


def test_a_save_waits_for_a_live_one_and_spares_its_draft(path, monkeypatch):
    KINDS["descent"]().fit(X, Y).save(path)
    first, second = load(path), load(path)
    first.delete(0)
    drafted, proceed, replace = threading.Event(), threading.Event(), os.replace

    def slow_replace(draft, target):
        drafted.set()
        proceed.wait()
        replace(draft, target)

    monkeypatch.setattr(os, "replace", slow_replace)
    with ThreadPoolExecutor(2) as pool:
        live = pool.submit(first.save, path)
        drafted.wait()
        late = pool.submit(second.save, path)
        threading.Timer(0.2, proceed.set).start()
        live.result()
        assert isinstance(late.exception(), ChangedFileError)
    assert 0 not in load(path).ids_


KILLED = """
import os, signal, sys, certified
os.replace = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
certified.load(sys.argv[1]).save(sys.argv[1])
"""


def test_a_save_sweeps_the_draft_of_a_killed_one_and_nothing_else(path):
    KINDS["descent"]().fit(X, Y).save(path)
    assert subprocess.run([sys.executable, "-c", KILLED, path]).returncode == -signal.SIGKILL
    assert len(files_beside(path)) == 1
    path.with_name(".model.settings").write_text("a stranger with a draft's name")
    shutil.copy(path, path.with_name(".model.2.abcdefgh"))  # a draft of another model
    delete_elsewhere(path, 0)
    assert files_beside(path) == {".model.settings", ".model.2.abcdefgh"}


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP, errno.EIO])
def test_on_macos_the_file_and_then_its_folder_reach_the_drive(path, monkeypatch, refusal):
    model, flushed = KINDS["descent"]().fit(X, Y), []
    model.save(path)

    def control(descriptor, command):
        flushed.append((command, stat.S_ISDIR(os.fstat(descriptor).st_mode)))
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    if refusal == errno.EIO:
        with pytest.raises(OSError, match=os.strerror(errno.EIO)):
            model.save(path)
    else:
        model.save(path)
        assert flushed == [(51, False), (51, True)]


@pytest.mark.parametrize("interval", [0, np.inf], ids=["a checkpoint is due", "the fit ends first"])
def test_a_fit_leaves_alone_a_file_that_another_puts_at_its_checkpoint(path, monkeypatch, interval):
    monkeypatch.setattr(checkpoint, "INTERVAL", interval)
    model = empirical.Retrain(network(), epochs=1)

    def intrude_and_train(state):
        KINDS["descent"]().fit(X[:5], Y[:5]).save(path)
        return type(model)._pass(model, state)

    model._pass = intrude_and_train
    with pytest.raises(ChangedFileError) if interval == 0 else contextlib.nullcontext():
        model.fit(X, Y, checkpoint=path)
    assert len(load(path).ids_) == 5


def test_a_resumed_fit_has_the_labels_of_the_frame_that_it_was_given(path):
    model = empirical.Retrain(network(), epochs=2)

    def stop_after_one_epoch(state):
        if state.passes:
            raise KeyboardInterrupt
        return type(model)._pass(model, state)

    model._pass = stop_after_one_epoch
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, Y, checkpoint=path)
    assert path.exists()
    resumed = empirical.Retrain(network(), epochs=2).fit(pd.DataFrame(X, index=range(1, 13)), Y, checkpoint=path)
    assert resumed.index_labels_ == {key: key + 1 for key in range(12)}
    assert list(path.parent.iterdir()) == []
