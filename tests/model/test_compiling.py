"""The cache of machine code, and places where the kernels' assumptions do not hold."""

import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import streamnb
from streamnb.model.kernels import packer
from streamnb.native import objects
from streamnb.native.cache import Cache
from tests.rows import learned, mixed_rows

SMALL_KERNEL = """
import numpy as np
from streamnb.model.kernels.bulk import any_beyond
print(any_beyond(np.ones(9), 0.5), len(any_beyond.stats.cache_hits))
"""
FIRST_ANSWER = """
from streamnb import NaiveBayes
model = NaiveBayes()
model.learn_one({"x": 1.0}, "a")
print(model.predict_one({"x": 2.0}))
"""


@pytest.fixture
def python(tmp_path):
    def run(code, cwd=None, stderr=subprocess.PIPE, **variables):
        env = os.environ | {"STREAMNB_CACHE_DIR": str(tmp_path / "cache")} | variables
        command = [sys.executable, "-c", code]
        return subprocess.check_output(command, cwd=cwd, env=env, stderr=stderr, text=True).strip()

    return run


def cached(tmp_path):
    return [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


def test_the_first_answer_compiles_one_kernel_and_says_so_even_without_jit(python, tmp_path):
    reader, terminal = pty.openpty()
    assert python(FIRST_ANSWER, stderr=terminal, NUMBA_DISABLE_JIT="1") == "a"
    os.close(terminal)
    with os.fdopen(reader, "rb", buffering=0) as screen:
        (line,) = screen.read(4096).splitlines()
    assert line.startswith(b"streamnb: compiling")
    assert [path.name.split("-")[0] for path in cached(tmp_path)] == ["basic_loop"]


def test_another_install_uses_the_cache_though_it_cannot_write(python, tmp_path):
    assert python(SMALL_KERNEL) == "True 0"
    shutil.copytree(Path(streamnb.__file__).parent, tmp_path / "other/streamnb")
    read_only = f"""
import os, sys
def refuse(event, arguments):
    if event in ("open", "os.mkdir") and str(arguments[0]).startswith({str(tmp_path / "cache")!r}):
        if event == "os.mkdir" or arguments[2] & (os.O_WRONLY | os.O_RDWR):
            raise OSError(30, "Read-only file system")
sys.addaudithook(refuse)
import streamnb
assert "other" in streamnb.__file__
"""
    assert python(read_only + SMALL_KERNEL, tmp_path / "other") == "True 1"
    shutil.rmtree(tmp_path / "cache")
    assert python(read_only + SMALL_KERNEL, tmp_path / "other") == "True 0"


@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:900] + b"?" + data[901:]])
def test_a_damaged_cache_is_replaced(python, tmp_path, damage):
    python(SMALL_KERNEL)
    for path in cached(tmp_path):
        path.write_bytes(damage(path.read_bytes()))
    assert [python(SMALL_KERNEL), python(SMALL_KERNEL)] == ["True 0", "True 1"]


def test_python_packs_the_rows_where_objects_are_laid_out_otherwise(monkeypatch):
    rows = mixed_rows(50) + [({"note": {"b": 2, "a": 1}, "colour": 7}, "a")] * 2
    expected = learned(rows).to_bytes()
    assert objects.has_expected_layout()
    monkeypatch.setattr(objects, "_HEAD", 8)
    monkeypatch.setattr(packer, "_compiled", packer._compiled.__wrapped__)
    assert packer._compiled() == (packer.decline, packer.decline)
    assert learned(rows).to_bytes() == expected


def test_a_free_threaded_python_has_machine_code_of_its_own(monkeypatch):
    def path():
        return Cache(learned)._path("signature", SimpleNamespace(magic_tuple=tuple))

    ordinary = path()
    monkeypatch.setattr("importlib.machinery.EXTENSION_SUFFIXES", [".cpython-314t.so"])
    assert path() != ordinary


def test_priors_are_summed_alike_on_every_python():
    model = learned([({}, label) for label in range(10)], priors=dict.fromkeys(range(10), 0.1))
    assert set(model._engine.statistics.state.classes.priors[:10]) == {0.1}
