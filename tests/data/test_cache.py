import os

import pytest
import torch

from monai_pacer import InputError
from monai_pacer.data.cache import FeatureCache


def build():
    return {"values": torch.arange(6.0).half().view(2, 3)}


def never():
    raise AssertionError("The entry should have come from the cache.")


def test_an_entry_is_built_once_for_each_key(tmp_path):
    FeatureCache(tmp_path).get(["a", 1], build)
    assert FeatureCache(tmp_path).get(["a", 1], never)["values"].tolist() == [[0, 1, 2], [3, 4, 5]]
    assert FeatureCache(tmp_path).get(["a", 2], lambda: {"other": torch.ones(1)}).keys() == {"other"}


def test_damage_to_any_byte_never_gives_wrong_values(tmp_path, caplog):
    cache = FeatureCache(tmp_path)
    cache.get("key", build)
    (path,) = tmp_path.iterdir()
    good = path.read_bytes()
    flipped = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in range(len(good))]
    for damaged in (b"", good[:-1], good.replace(b'"F16"', b'"I16"'), *flipped):
        path.write_bytes(damaged)
        torch.testing.assert_close(cache.get("key", build), build(), rtol=0, atol=0)
        assert path.read_bytes() == good
    assert f"{path} is damaged" in caplog.text


def test_pruning_keeps_the_most_recently_used_and_all_foreign_files(tmp_path):
    cache, paths = FeatureCache(tmp_path), {}
    for age, key in enumerate("abcd"):
        cache.get(key, build)
        (paths[key],) = set(tmp_path.iterdir()) - set(paths.values())
        os.utime(paths[key], (1000 - age, 1000 - age))
    cache.get("d", never)
    foreign, abandoned, being_written = (
        tmp_path / f"{name}.safetensors" for name in ("my", ".partial-1", ".partial-2")
    )
    for path in (foreign, abandoned, being_written):
        path.write_bytes(b"x")
    for path in (foreign, abandoned):
        os.utime(path, (0, 0))
    FeatureCache(tmp_path, 2.5 * paths["a"].stat().st_size / 1e9).prune()
    assert set(tmp_path.iterdir()) == {paths["a"], paths["d"], foreign, being_written}


def test_a_cache_that_may_not_be_pruned_is_left_as_it_is(tmp_path, monkeypatch):
    def refuse(path, missing_ok=False):
        raise PermissionError(13, "Permission denied", str(path))

    FeatureCache(tmp_path).get("key", build)
    with monkeypatch.context() as patch:
        patch.setattr(type(tmp_path), "unlink", refuse)
        FeatureCache(tmp_path, 0).prune()
    assert FeatureCache(tmp_path).get("key", never).keys() == {"values"}


def test_the_default_place_follows_xdg(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    assert FeatureCache().folder == tmp_path / "monai-pacer"


@pytest.mark.parametrize("size", [-1, float("nan"), "10GB", True])
def test_a_bad_size_is_refused(size):
    with pytest.raises(InputError, match="gigabytes"):
        FeatureCache(size_gb=size)
