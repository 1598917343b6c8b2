"""One contract for every detector, and one for every image-text encoder."""

from functools import partial

import numpy as np
import pytest
import tiny
from huggingface_hub import try_to_load_from_cache
from matplotlib.cbook import get_sample_data
from PIL import Image

from hoikit import Instance, pretrained
from hoikit.media import Photo, read_photo
from hoikit.models import detectors, encoders
from hoikit.models.detectors import DetectorSettings, open_detector
from hoikit.models.detectors.given import GivenBoxes
from hoikit.runtime import open_backend

MINIATURES = {
    "detr": None,
    "faster-rcnn": tiny.faster_rcnn,
    "yolos": tiny.yolos,
    "owlvit": tiny.owl,
} | {
    family: partial(tiny.realtime, family=family)
    for family in ("rt_detr", "rt_detr_v2", "d_fine", "rf_detr")
}
LARGE = "google/siglip2-large-patch16-256"


@pytest.fixture(scope="module", params=[*MINIATURES, "given"])
def detector(request, tiny_detr, tmp_path_factory):
    if request.param == "given":
        boxes = Instance((20, 12, 68, 46), "Person"), Instance((-9, 0, 30, 99), "horses", 0.5)
        return GivenBoxes([*boxes, Instance((0, 0, 9, 9), "unasked")])
    make = MINIATURES[request.param]
    folder = make(tmp_path_factory.mktemp("detector")) if make else tiny_detr
    return open_detector(DetectorSettings(str(folder), 64), open_backend("torch-cpu"), ["memory"])


def test_every_family_is_under_contract():
    assert detectors.FAMILIES.keys() <= MINIATURES.keys() and [*encoders.FAMILIES] == ["siglip"]


@pytest.mark.parametrize("size", [(96, 64), (50, 170)])
def test_a_detector(detector, size):
    photo = read_photo(tiny.photo(1, size))
    found = detector(photo, ["horse"])
    count, labels = len(found.scores), detector.labels or ("person", "horse")
    assert count and found.boxes.shape == (count, 4) and "person" in labels
    assert {*found.labels} <= {*labels} and (found.scores >= 0).all() and (found.scores <= 1).all()
    assert (found.boxes >= 0).all() and (found.boxes <= 1).all()
    assert (found.boxes[:, :2] <= found.boxes[:, 2:]).all()
    if found.class_scores is not None:
        columns = [labels.index(label) for label in found.labels]
        assert found.class_scores[np.arange(count), columns].tolist() == found.scores.tolist()
    assert found.embeddings is None or found.embeddings.shape == (count, detector.embed_dim)
    if found.roi_features:
        whole, part = found.roi_features(np.float32([[0, 0, 1, 1], [0, 0, 0.3, 0.4]]))
        assert not np.allclose(whole, part) and len(found.roi_features(found.boxes[:0])) == 0
    assert (np.diff(found.scores[found.nms(0.5)]) <= 0).all()
    np.testing.assert_array_equal(detector(photo, ["horse"]).boxes, found.boxes)
    if not isinstance(detector, GivenBoxes):  # a reduced copy stands for its original
        reduced = Photo(photo.pixels, 2 * photo.width, 2 * photo.height)
        np.testing.assert_allclose(detector(reduced, ["horse"]).boxes, found.boxes, atol=1e-4)


@pytest.mark.parametrize("source", ["miniature", pretrained.SIGLIP, LARGE])
def test_an_encoder(source, tiny_siglip):
    if source == LARGE and not isinstance(try_to_load_from_cache(LARGE, "model.safetensors"), str):
        pytest.skip("3.5 GB are not downloaded for one test")
    real = source != "miniature"
    encoder = encoders.open_encoder(source if real else str(tiny_siglip), open_backend("torch-cpu"))
    portrait = Image.open(get_sample_data("grace_hopper.jpg", asfileobj=False))
    boxes = np.array([[0, 0, 1, 1], [0.4, 0.67, 0.62, 0.92], [0, 0, 0.25, 0.7]])
    image, regions = encoder.encode_image(portrait, boxes)
    texts = np.array(list(encoder.encode_texts(["a photo of a necktie.", "a photo of a flag."])))
    assert (image.shape, regions.shape, texts.shape) == tuple(
        (*n, encoder.embed_dim) for n in [(), (3,), (2,)]
    )
    np.testing.assert_allclose(np.linalg.norm([image, *regions, *texts], axis=1), 1, atol=2e-3)
    np.testing.assert_allclose(regions[0], image, atol=1e-3)
    alone, none = encoder.encode_image(portrait, boxes[:0])
    assert len(none) == 0 and np.allclose(alone, image, atol=1e-3) and not np.allclose(*regions[1:])
    assert not real or (regions[1:] @ texts.T).argmax(1).tolist() == [0, 1]
