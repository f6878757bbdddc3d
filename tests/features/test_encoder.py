import json
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest

from tests.features.examples import comments, embed
from wsal_jax._host.cache import cache_folder
from wsal_jax.features import Featurizer, cache, pretrained

TEXTS, _ = comments(30)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WSAL_CACHE_DIR", str(tmp_path / "cache"))


@pytest.fixture
def folder(tmp_path):
    """A model's files, with nothing in them."""
    (tmp_path / "model").mkdir()
    for name in "model.onnx", "tokenizer.json", "tokenizer_config.json":
        (tmp_path / "model" / name).write_text("{}")
    return tmp_path / "model"


@pytest.fixture
def embedded(monkeypatch):
    """The texts that reach a network, whose vectors depend on the size of its file."""
    seen = []

    def network(weights, version):
        size = Path(*weights).stat().st_size
        return SimpleNamespace(embed=lambda texts, **_: seen.extend(texts) or size * embed(texts))

    monkeypatch.setattr(pretrained, "_network", network)
    return seen


def test_a_second_run_embeds_only_new_texts(folder, embedded):
    _, first = Featurizer.fit(TEXTS + TEXTS, embed=folder)
    assert len(embedded) == len(set(embedded))
    embedded.clear()
    featurizer, second = Featurizer.fit(TEXTS + TEXTS, embed=str(folder))
    np.testing.assert_array_equal(first, second)
    featurizer([TEXTS[0], "new \ud800"])
    assert embedded == ["new ?"]
    assert TEXTS[0].encode() not in (cache_folder("embeddings") / "vectors.sqlite").read_bytes()


def test_the_cache_drops_what_was_used_longest_ago(monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 100)
    vectors, vector = cache.EmbeddingCache("model"), np.ones(10, np.float32)
    vectors.put({"a": vector})
    vectors.put({"b": vector})
    vectors.get(["a"])
    vectors.put({"c": vector})
    assert list(vectors.get(["a", "b", "c"])) == ["a", "c"]
    assert not cache.EmbeddingCache("other model").get(["a"])


def test_a_broken_cache_costs_only_a_warning(folder, embedded):
    (cache_folder("embeddings") / "vectors.sqlite").write_text("not a database" * 99)
    with pytest.warns(UserWarning, match="not cached") as warnings:
        _, matrix = Featurizer.fit(TEXTS, embed=folder)
    assert len(warnings) == 1
    np.testing.assert_allclose(matrix, Featurizer.fit(TEXTS, embed=embed)[1], atol=1e-6)


def test_a_saved_map_names_its_encoder_and_refuses_another(folder, embedded, tmp_path):
    featurizer, matrix = Featurizer.fit(TEXTS, embed=folder)
    state = featurizer.state()
    assert state["text"]["encoder"]["model"] == os.path.realpath(folder)
    assert not set(state["text"]["encoder"]["probes"]) & set(TEXTS)
    moved = shutil.copytree(folder, tmp_path / "moved")
    np.testing.assert_allclose(Featurizer.from_state(state, moved)(TEXTS), matrix, atol=1e-5)
    (folder / "model.onnx").write_text("other weights")
    for other in None, lambda texts: embed(texts)[:, ::-1], lambda texts: embed(texts)[:, :4]:
        with pytest.raises(ValueError, match="other vectors"):
            Featurizer.from_state(state, other)(TEXTS)
    with pytest.raises(ValueError, match=r"wsal.load\(path, embed\)"):
        Featurizer.from_state(Featurizer.fit(TEXTS, embed=embed)[0].state())


def test_a_function_may_look_vectors_up_or_yield_them():
    table = dict(zip(TEXTS, embed(TEXTS), strict=True))
    featurizer, matrix = Featurizer.fit(TEXTS, embed=lambda texts: (table[t] for t in texts))
    np.testing.assert_array_equal(matrix, Featurizer.fit(TEXTS, embed=embed)[1])
    np.testing.assert_allclose(featurizer(TEXTS[:2]), matrix[:2], atol=1e-5)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (np.eye(30), "embed must be True"),
        (lambda texts: np.ones(len(texts)), r"shape \(30,\)"),
        (lambda texts: embed(texts)[1:], r"shape \(29, 16\) for 30 texts"),
        (lambda texts: np.nan * embed(texts), "NaN"),
        (lambda texts: texts, "array of numbers"),
        ("./no/such/folder", "holds no encoder"),
    ],
)
def test_a_bad_encoder_is_named(bad, message):
    with pytest.raises(ValueError, match=message):
        Featurizer.fit(TEXTS, embed=bad)


def test_damaged_model_files_are_named(folder):
    with pytest.raises(ValueError, match="cannot be loaded"):
        Featurizer.fit(TEXTS, embed=folder)


def test_the_hub_is_asked_once_briefly_and_only_on_request(monkeypatch):
    timeouts = []

    def unreachable(name, timeout):
        timeouts.append(timeout)
        raise ConnectionError("no route to host")

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *names: None)
    monkeypatch.setattr(huggingface_hub, "model_info", unreachable)
    monkeypatch.setattr(huggingface_hub, "snapshot_download", None)
    Featurizer.fit(TEXTS)
    with pytest.raises(ValueError, match=r"all-MiniLM-L6-v2.*no route to host.*give a folder"):
        Featurizer.fit(TEXTS, embed=True)
    assert timeouts == [pretrained.HUB_SECONDS]
    only_torch = SimpleNamespace(siblings=[SimpleNamespace(rfilename="model.safetensors")])
    monkeypatch.setattr(huggingface_hub, "model_info", lambda name, timeout: only_torch)
    with pytest.raises(ValueError, match="with an ONNX export"):
        Featurizer.fit(TEXTS, embed="some/model")


def test_the_default_model_knows_paraphrases():
    try:
        huggingface_hub.model_info(pretrained.DEFAULT_MODEL, timeout=pretrained.HUB_SECONDS)
    except Exception as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    folder = pretrained._from_hub(pretrained.DEFAULT_MODEL)
    texts = ["I lost my card", "my bank card is gone", "a lovely song", "", "word " * 10**5]
    featurizer, _ = Featurizer.fit(texts, embed="all-MiniLM-L6-v2")
    vectors = featurizer.text.encoder(texts)
    assert vectors.shape == (5, json.loads((folder / "config.json").read_text())["hidden_size"])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert vectors[0] @ vectors[1] > vectors[0] @ vectors[2] + 0.3
