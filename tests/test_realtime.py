"""RT-DETRv2, D-FINE and RF-DETR on the tuned path, with random weights."""

import numpy as np
import pytest
import tiny

import hoikit
from hoikit.media import read_photo
from hoikit.models.detectors import DetectorSettings, open_detector
from hoikit.models.detectors.auto import open_auto
from hoikit.models.detectors.realtime import resized
from hoikit.runtime import open_backend


@pytest.fixture(scope="module", params=["rt_detr_v2", "d_fine", "rf_detr"])
def source(request, tmp_path_factory):
    return str(tiny.realtime(tmp_path_factory.mktemp(request.param), request.param))


def test_it_finds_what_transformers_own_processor_and_model_find(source):
    backend, settings = open_backend("cpu"), DetectorSettings(source)
    tuned, stock = (opener(settings, backend, ()) for opener in (open_detector, open_auto))
    large = read_photo(tiny.photo(1, (333, 250)))
    (pixels,) = resized(large, (128, 96), tuned._antialias)
    expected = stock.processor(large.pixels, do_normalize=False, return_tensors="np").pixel_values
    assert np.abs(pixels.transpose(0, 3, 1, 2) - 255 * expected).max() < 1.1
    ours, theirs = tuned(photo := read_photo(pixels[0])), stock(photo)
    assert len(theirs.scores) >= 5
    for box, label, score in list(zip(*theirs[:3], strict=True))[:5]:
        gaps = np.abs(ours.boxes - box).max(1) + np.abs(ours.scores - score)
        assert gaps[ours.labels == label].min() < 1e-3


def test_a_model_trains_on_it_and_is_exported(source, small, labels, tmp_path):
    model = "consnet" if "d_fine" in source else "duet"
    hoikit.train(
        model, data=labels, output=tmp_path / "run", settings=small[model], detector=source
    )
    assert "detector.onnx" in hoikit.export(tmp_path / "run", output=tmp_path / "export")
    first, second = (
        [
            link.score
            for link in hoikit.load(tmp_path / name).detect(tiny.photo(1), threshold=0).interactions
        ]
        for name in ("run", "export")
    )
    assert first and first[:5] == pytest.approx(second[:5], rel=1e-2)
