"""Several methods at once: intervals, tables and the report."""

import csv
import json
import re
import runpy
from pathlib import Path

import pytest
import tiny
from serving import browsing
from test_pair_protocol import FAR, NEAR, ride, scene

from hoikit import HoikitError, evaluate, write_scenes

TRUTH = [scene(n, ride(), ("feed", "cow", FAR, FAR, None)) for n in range(10)]
ODD = "=a_b & <i>50%|"


def found(riders):
    return [
        scene(n, *[ride(0.5)] * (n < riders), ("feed", "cow", FAR, FAR, 0.4)) for n in range(10)
    ]


@pytest.mark.parametrize("protocol", ["pair", "hico-det"])
def test_intervals_cover_a_known_value_on_a_small_set_with_rare_classes(protocol):
    coverage = runpy.run_path(str(Path(__file__).parents[1] / "benchmarks/intervals.py"))[
        "coverage"
    ]
    figure, difference = coverage(protocol, images=200, classes=20, sets=100, resamples=50)
    assert 90 <= figure <= 99 and 90 <= difference <= 99


def test_every_compared_file_counts_under_its_own_name(cli, tmp_path):
    write_scenes(TRUTH, tmp_path / "truth.jsonl")
    for name, riders in (("a/found", 10), ("rate=1/found", 8), ("c", 5)):
        write_scenes(found(riders), tmp_path / f"{name}.jsonl")
    words = ["evaluate", "--truth", "truth.jsonl", "--predictions", "a/found.jsonl", "--training"]
    words += ["truth.jsonl", "--compare", "rate=1/found.jsonl", "--compare", "Half=c.jsonl"]
    result = json.loads(cli(*words, "--json", "--bootstrap", 20, cwd=tmp_path).stdout)
    methods = result["methods"]
    assert {name: each["figures"]["mean"] for name, each in methods.items()} == {
        "a/found": 100, "rate=1/found": 90, "Half": 75
    }  # fmt: skip
    assert result["comparison"] == methods["rate=1/found"]["comparison"]
    assert methods["Half"]["largest_differences"] == {"ride": 50}
    assert result["by_class"]["ride"] == {"ap": 100, "positives": 10, "training_pairs": 10}
    assert re.search(r"ride +100.00 +80.00 +50.00 +10 ", cli(*words, cwd=tmp_path).stdout)
    with pytest.raises(HoikitError, match="two methods are named"):
        evaluate(TRUTH, TRUTH, name="x", compare={"x": TRUTH})


def test_the_tables_keep_text_as_text_and_mark_published_rows(tmp_path):
    def table(suffix):
        options = {"compare": {ODD: found(0)}, "table": tmp_path / f"t{suffix}", "published": True}
        evaluate(TRUTH, found(10), name="Ours", protocol="hico-det", bootstrap=9, **options)
        return options["table"].read_text("utf-8-sig")

    rows = list(csv.DictReader(table(".csv").splitlines()))
    assert [list(row.values())[:5] for row in rows[:3]] == [
        ["Ours", "measured", "100.0", "100.0", "100.0"],
        [f"'{ODD}", "measured", "50.0", "50.0", "50.0"],
        ["ConsNet", "published: Liu et al., 2020", "22.15", "", ""],
    ]
    assert r"| =a\_b \& \<i\>50%\| | 50.00 (50.00, 50.00) |" in table(".md")
    assert "PhraseHOI R101 (published: Li et al., 2022) | 30.03 |" in table(".md")
    assert r"=a\_b \& \textless{}i\textgreater{}50\%\textbar{} & 50.00" in table(".tex")
    assert "not comparable" in table(".tex")
    (tmp_path / "t.tex").write_text("my paper")
    with pytest.raises(HoikitError, match="no earlier table"):
        table(".tex")


def test_the_report_says_what_was_left_out_and_shows_only_what_was_scored(tmp_path):
    tiny.photo(0, (64, 64)).save(photo := tmp_path / "a.png")
    truth = [scene(photo, ride(), ("lick", "cup", NEAR, FAR, None)), *TRUTH]
    wrong = [("lick", "cup", FAR, FAR, 0.9), ("juggle", "cup", FAR, FAR, 0.9)]
    path, predictions = tmp_path / "report.html", [scene(photo, *wrong), *found(4)[:9]]
    evaluate(truth, predictions, compare={ODD: found(9)}, bootstrap=9, report=path)
    with browsing(path.as_uri()) as page:
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        notes = page.locator(".notes").inner_text()
        assert "labelled pairs: 1 (lick)" in notes and "outside the vocabulary: 1" in notes
        assert "images missing from the predictions: 1" in notes
        assert page.get_by_role("heading", name=f"predictions minus {ODD}").count() == 1
        losses = page.locator("table:has(.bar) tr:has(td)").all_inner_texts()
        assert losses[0].startswith("missed")
        assert [row.split()[-1] for row in losses] == ["8", "0", "0", "0", "0", "0"]
        captions = page.locator("figcaption").all_inner_texts()
        assert len(captions) == 7 and all(text.startswith("missed") for text in captions)
        assert {"ride", "feed"} <= {*page.locator(".plot text").all_text_contents()}
