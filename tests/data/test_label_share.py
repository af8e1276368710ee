import numpy as np
import pytest
import yaml
from PIL import Image

import fusion
from fusion.data.selection import Selection
from fusion.recipe.binding import bind
from registry import UNLABELLED


def selected(store, share, seed=0):
    recipe = fusion.load_recipe("hsi", {"data.label_share": share, "seed": seed})
    return Selection(store, bind(recipe, store).data)


@pytest.fixture(scope="module")
def scene(tmp_path_factory):
    folder, random = tmp_path_factory.mktemp("scene"), np.random.default_rng(0)
    np.save(folder / "cube.npy", random.random((96, 96, 8), np.float32))
    fields = random.permutation(np.arange(36) % 3).reshape(6, 6).astype(np.uint8)
    Image.fromarray(fields.repeat(16, 0).repeat(16, 1)).save(folder / "labels.png")
    described = {"modalities": {"hsi": "cube.npy"}, "labels": "labels.png", "classes": [*"abc"]}
    (folder / "dataset.yaml").write_text(yaml.safe_dump(described))
    return fusion.Store(fusion.prepare(folder, folder / "scene.h5").path)


def test_the_other_training_samples_stay_in_view_without_labels(tiny_store):
    whole, half, least = (selected(tiny_store, share) for share in (1, 0.5, 0.01))
    train = whole.splits["train"]

    assert whole.unlabelled == () and len(half.splits["train"]) == round(len(train) / 2)
    assert sorted(half.splits["train"] + half.unlabelled) == sorted(train)
    assert len(least.splits["train"]) == 1 and least.splits["train"][0] in half.splits["train"]
    assert all(half.splits[split] == whole.splits[split] for split in ("val", "test"))
    assert (half.labels(half.unlabelled[0]) == UNLABELLED).all()
    assert half.view(half.unlabelled[0]).shape == whole.view(half.unlabelled[0]).shape
    assert len({selected(tiny_store, 0.5, seed).splits["train"] for seed in range(4)}) > 1


def test_a_scene_keeps_that_share_of_each_class_and_its_test_pixels(scene):
    whole, tenth, other = selected(scene, 1), selected(scene, 0.1), selected(scene, 0.1, seed=1)
    every, kept = whole.labels("train"), tenth.labels("train")

    for class_ in range(3):
        assert (kept == class_).sum() == round(0.1 * (every == class_).sum())
    assert ((kept == every) | (kept == UNLABELLED)).all()
    assert (kept != other.labels("train")).any()
    assert all((other.labels(split) == whole.labels(split)).all() for split in ("val", "test"))
