import errno
import io
import json
import pickle
import zipfile

import numpy as np
import pytest

import wsal_jax as wsal
from tests.storage.examples import FOLDER, FUNCTIONS, VOTES
from wsal_jax.storage import FORMAT_VERSION


@pytest.fixture
def path(tmp_path):
    wsal.save(VOTES, tmp_path / "votes.wsal")
    return tmp_path / "votes.wsal"


def write(path, node, array=b"", **fields):
    manifest = {
        "format": "wsal_jax",
        "version": FORMAT_VERSION,
        "written_by": "9.9",
        "object": node,
    } | fields
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("manifest.json", json.dumps(manifest))
        archive.writestr("0.npy", array)


@pytest.mark.parametrize("fault", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_and_nothing_else(path, monkeypatch, fault):
    def fail(file, *_, **__):
        file.write(b"part of an array")
        raise fault

    before = path.read_bytes()
    monkeypatch.setattr(np.lib.format, "write_array", fail)
    with pytest.raises(type(fault)):
        wsal.save(VOTES[:5], path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_what_cannot_be_saved_is_named(path):
    before = path.read_bytes()
    with pytest.raises(ValueError, match=r"cannot save LabelModel\.abstain: it holds a object"):
        wsal.save(wsal.LabelModel(abstain=object()), path)
    assert path.read_bytes() == before


def test_every_truncation_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 37):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated or damaged"):
            wsal.load(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    whole = path.read_bytes()
    for place in range(0, len(whole), 7):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            loaded = wsal.load(path)
        except ValueError:
            continue
        assert loaded.sources == VOTES.sources
        np.testing.assert_array_equal(loaded.to_dense(), VOTES.to_dense())


def test_foreign_and_newer_files_are_named(path):
    path.write_bytes(pickle.dumps(VOTES))
    with pytest.raises(ValueError, match=r"not written by wsal\.save"):
        wsal.load(path)
    with path.open("wb") as file:
        np.savez(file, votes=np.zeros(3))
    with pytest.raises(ValueError, match=r"not written by wsal\.save"):
        wsal.load(path)
    write(path, None, version=3)
    with pytest.raises(ValueError, match=r"format version 3.*Upgrade to wsal_jax 9\.9"):
        wsal.load(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [({"descr": "<f8", "shape": (10**12,)}, "claims a float64"), ({"descr": "|O"}, "pickle")],
)
def test_huge_and_pickled_arrays_are_refused(path, header, message):
    array = io.BytesIO()
    np.lib.format.write_array_header_2_0(array, {"shape": (1,), "fortran_order": False} | header)
    write(path, {"array": 0}, array.getvalue() + bytes(8))
    with pytest.raises(ValueError, match=message):
        wsal.load(path)


@pytest.mark.parametrize(
    ("node", "message"),
    [
        ({"record": ["pathlib.Path", {}]}, "none of this library's saved types"),
        ({"optimizer": "chain"}, "none of this library's saved types"),
        ({"pickle": "cos\nsystem"}, "unknown kind"),
    ],
)
@pytest.mark.parametrize("version", [1, 2])
def test_only_listed_types_are_built(path, node, message, version):
    write(path, node, version=version)
    with pytest.raises(ValueError, match=message):
        wsal.load(path)


def edited(source, target):
    """The manifest of `source`, and a function that loads `target` with it as it then stands."""
    with zipfile.ZipFile(source) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])

    def load():
        with zipfile.ZipFile(target, "w") as archive:
            for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
                archive.writestr(name, content)
        return wsal.load(target, *FUNCTIONS)

    return manifest, load


def mappings(node):
    if isinstance(node, dict):
        yield node
    if isinstance(node, dict | list):
        for child in list(node.values() if isinstance(node, dict) else node):
            yield from mappings(child)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize("kind", ["mlp_classifier", "linear_regressor", "voteless_learner"])
def test_any_renamed_or_missing_key_is_an_error_at_load(kind, version, tmp_path):
    manifest, load = edited(FOLDER / f"version_{version}" / f"{kind}.wsal", tmp_path / "x.wsal")
    for node in {tuple(node): node for node in mappings(manifest)}.values():
        for key in set(node) - {"feature_names_in_"}:  # version 1 held those names twice
            value = node.pop(key)
            with pytest.raises(ValueError, match="cannot load"):
                load()
            node[key + "x"] = value
            with pytest.raises(ValueError, match="cannot load"):
                load()
            node[key] = node.pop(key + "x")
    load()


def test_parts_that_do_not_fit_together_are_an_error_at_load(path):
    manifest, load = edited(path, path.with_name("other.wsal"))
    manifest["object"]["record"][1]["n_rows"] = 3
    with pytest.raises(ValueError, match="parts of its votes do not fit"):
        load()


def test_a_field_from_a_later_release_says_to_upgrade(path):
    manifest, load = edited(path, path.with_name("other.wsal"))
    manifest["object"]["record"][1]["colour"] = 3
    with pytest.raises(ValueError, match=r"unknown fields \['colour'\].*upgrade"):
        load()
