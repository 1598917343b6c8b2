import shutil

import numpy as np
import pytest
import tiny
import yaml

import hoikit
from hoikit import HoikitError
from hoikit.cli import spread
from hoikit.data import Unseen
from hoikit.media import read_photo
from hoikit.models.folder import read_arrays
from hoikit.training.cache import View, cached
from hoikit.training.calibration import choose_threshold, fit_logistic
from hoikit.training.jobs.duet.recipe import DuetRecipe
from hoikit.training.recipe import Schedule, apply, read_changes, read_recipe
from hoikit.training.sources import read_sources
from hoikit.training.trainer import rate_factor


def test_the_cache_follows_content_and_settings_not_names(tmp_path):
    calls = []

    def extract(view):
        calls.append(view.image)
        return {
            "size": np.array(read_photo(view.image).pixels.size),
            "names": np.array(["é b"]),
            "no": None,
        }

    def look(name, settings):
        return read_arrays(cached([View(str(tmp_path / name))], settings, extract)[0])

    tiny.photo(900).save(tmp_path / "a.png")
    shutil.copy(tmp_path / "a.png", tmp_path / "b.png")
    assert look("a.png", 1)["names"].tolist() == look("b.png", 1)["names"].tolist() == ["é b"]
    assert len(calls) == 1
    look("a.png", 2)
    assert len(calls) == 2
    tiny.photo(900, (70, 80)).save(tmp_path / "a.png")
    assert look("a.png", 1)["size"].tolist() == [70, 80]


def test_recipes_layer_defaults_files_and_changes(tmp_path):
    (tmp_path / "base.yaml").write_text("model: duet\nseed: 3\nschedule: {rate: 1e-4, epochs: 7}")
    (tmp_path / "mine.yaml").write_text("\ufeffextends: base.yaml\r\nschedule:\r\n  epochs: 9\r\n")
    recipe = apply(DuetRecipe(), read_recipe(tmp_path / "mine.yaml") | read_changes(["seed = 4"]))
    assert (recipe.seed, recipe.schedule.rate, recipe.schedule.epochs) == (4, 1e-4, 9)
    assert recipe.schedule.batch_size == DuetRecipe().schedule.batch_size


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("schedule.epoch=3", "did you mean schedule.epochs"),
        ("members=3", "did you mean head.members"),
        ("schedule.epochs=0", "schedule.epochs"),
        ("seed", "key=value"),
        ("seed=[", "not YAML"),
    ],
)
def test_a_wrong_setting_is_named(change, message):
    with pytest.raises(HoikitError, match=message):
        apply(DuetRecipe(), read_changes([change]))


@pytest.mark.parametrize("text", ["extends: r.yaml", "a: &a {b: *a}", "- duet", "model: yolo"])
def test_a_broken_recipe_is_refused(tmp_path, text):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(HoikitError):
        read_recipe(tmp_path / "r.yaml")


def test_several_files_can_follow_one_option():
    assert spread("train duet --data a b --output c".split()) == (  # noqa: SIM905
        ["train", "duet", "--data", "a", "--data", "b", "--output", "c"]
    )


def test_rates_warm_up_and_decay():
    cosine = Schedule(warmup_steps=10, warmup_from=0.1)
    assert [rate_factor(cosine, step, 100) for step in (0, 50, 100)] == pytest.approx([0.1, 0.5, 0])
    assert rate_factor(Schedule(warmup_steps=30), 0, 1) == 1
    assert [rate_factor(Schedule(drop_at=0.75), step, 200) for step in (149, 150)] == [1, 0.1]


def test_calibration_recovers_a_known_line():
    random = np.random.default_rng(0)
    logits = random.normal(0, 2, 20_000)
    chance = 1 / (1 + np.exp(-(0.6 * logits - 1)))
    correct = random.random(len(logits)) < chance
    assert fit_logistic(logits, correct) == pytest.approx((0.6, -1), abs=0.05)
    threshold = choose_threshold(chance, correct, 0.7)
    assert correct[chance >= threshold].mean() >= 0.7 > correct[chance >= threshold - 0.01].mean()


def test_a_run_saves_its_whole_recipe_and_is_never_overwritten(trained, small, labels):
    folder = trained("duet")
    before = (folder / "model.safetensors").read_bytes()
    assert yaml.safe_load((folder / "recipe.yaml").read_text())["head"]["hidden_dim"] == 16
    with pytest.raises(HoikitError, match="--resume"):
        hoikit.train("duet", data=labels, output=folder, settings=small["duet"])
    assert (folder / "model.safetensors").read_bytes() == before


def test_a_missing_image_is_an_error_unless_the_labels_are_boxes_only(small, labels, tmp_path):
    bare = shutil.copy(labels, tmp_path / "bare.jsonl")
    options = {"output": tmp_path / "model", "settings": small["duet"], "epochs": 1}
    with pytest.raises(HoikitError, match=r"0\.png is missing.*--boxes-only"):
        hoikit.train("duet", data=bare, **options)
    assert hoikit.train("duet", data=labels, boxes_only=bare, **options)["classes"] == 3


def test_a_file_of_backgrounds_trains_and_a_pairless_val_is_refused_at_once(
    small, labels, tmp_path
):
    empty = tiny.dataset(tmp_path / "empty", 1, first=60)
    options = {"output": tmp_path / "model", "settings": small["duet"]}
    with pytest.raises(HoikitError, match="no labelled pair to validate on"):
        hoikit.train("duet", data=labels, val=empty, **options)
    with pytest.raises(HoikitError, match="nothing to learn"):
        hoikit.train("duet", data=empty, **options)
    hoikit.train("duet", data=[labels, empty], **options)
    assert (tmp_path / "model/config.json").exists()


def test_unseen_classes_do_not_pick_the_best_epoch(labels):
    val = read_sources([labels], [], labels).without(Unseen(verbs=("ride",))).val
    assert {link.verb for scene in val.scenes for link in scene.interactions} == {"hold"}
    assert val.vocabulary.verbs == ("hold",)
