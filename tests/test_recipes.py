"""Every shipped recipe trains for a few steps, on a miniature of its dataset as it is
downloaded.
"""

import numpy as np
import official
import pytest
import tiny

import hoikit
from hoikit import tables
from hoikit.training.recipe import SHIPPED, read_recipe, resolve
from hoikit.training.sources import read_sources

CLASSES = [("ride", "horse"), ("hold", "horse"), ("hold", "cup"), ("feed", "horse")]
NAMES = sorted(path.relative_to(SHIPPED).as_posix()[:-5] for path in SHIPPED.rglob("*.yaml"))


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("official")
    tiny.word_vectors(folder / "words.txt")
    return official.hico_det(folder / "hico"), official.v_coco(folder / "v-coco"), folder


@pytest.mark.parametrize("name", NAMES)
def test_recipe(name, small, datasets, tmp_path):
    hico, v_coco, folder = datasets
    keys, data = read_recipe(name), v_coco if "v-coco" in name else hico
    changes = small[keys["model"]] | {"schedule.steps_per_epoch": 2, "schedule.accumulate": 1}
    changes.pop("semantic.kind", None)  # the recipe has its own
    if keys.get("words.source", "").endswith((".bin", ".txt")):
        changes["words"] = {"source": str(folder / "words.txt")}
    if keys.get("unseen.split"):  # the miniature has one class of the split, and others
        name_of_one = tables.hico_splits()[keys["unseen.split"]][0]
        seen = [c for c in CLASSES if c not in tables.hico_splits()[keys["unseen.split"]]]
        data = official.hico_det(tmp_path, [name_of_one, *seen])
        changes["words"] = {"source": str(tmp_path / "words.npz")}
        words = ["human", *" ".join(word for c in [name_of_one, *seen] for word in c).split()]
        np.savez(tmp_path / "words.npz", **dict(zip(words, np.eye(len(words)), strict=True)))
    options = {"data": data, "val": data, "settings": changes, "epochs": 1}
    report = hoikit.train(name, output=tmp_path / "run", **options)
    assert 0 <= report["best"]["map"] <= 100
    saved = read_recipe(tmp_path / "run" / "recipe.yaml")
    assert all(saved[key] == keys[key] for key in keys if key.startswith(("unseen", "semantic.k")))
    assert any((tmp_path / "run" / "logs").iterdir())


@pytest.mark.parametrize("photos", [8, 38_118])
def test_the_paper_recipes_inherit_nothing_that_is_not_the_papers(photos):
    for name in (name for name in NAMES if "end-to-end" not in name):
        recipe = resolve(name, {}, photos)[1]
        assert recipe.schedule.dtype == "32-true"
        if name.startswith("phrasehoi"):
            assert recipe.decode.snap is None and not recipe.empty_images


def test_the_paper_recipe_leaves_out_images_without_labels(small, labels):
    sizes = [
        job.create(recipe, read_sources([labels]), "cpu").size
        for name in ("phrasehoi", "phrasehoi/hico-det-r50")
        for job, recipe in [resolve(name, small["phrasehoi"], 8)]
    ]
    assert sizes == [8, 7]
