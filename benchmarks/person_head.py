"""Make the shipped person head: its bank, its calibration, and its probes.

    python benchmarks/person_head.py DATA [--large | --split 0..3 --output FOLDER]

DATA has the folders actions, vcoco and wide. Only their training files are read. With --large, it
calibrates SigLIP 2 large on every fourth action photo, for `--preset accurate`. With --split, it
writes a copy of the model that has seen no label of ten phrases, and lacks them in its bank.
"""

import argparse
import csv
import json
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.optimize import minimize

import hoikit
from hoikit import boxes, pretrained, tables
from hoikit.files import digest
from hoikit.language.parsing import Parser
from hoikit.language.phrases import person_caption
from hoikit.media import read_photo
from hoikit.models import pixels
from hoikit.models.activations import sigmoid, softmax
from hoikit.models.duet import person_head
from hoikit.models.duet.answers import pair_classes, pair_logits
from hoikit.models.duet.classes import Classes, prompts
from hoikit.models.duet.decoding import decode, run_head
from hoikit.models.duet.features import Extractor
from hoikit.models.duet.inputs import Sample
from hoikit.models.duet.people import CONFIDENT, Framing, People, cropped, uncropped
from hoikit.models.duet.person_scorer import LARGE, PersonScorer
from hoikit.models.duet.predictor import Predictor
from hoikit.models.duet.teaching import fit_whitening, taught
from hoikit.models.encoders.text_cache import embed_texts
from hoikit.models.folder import SHIPPED
from hoikit.runtime.streams import in_streams
from hoikit.scene import Instance, Scene
from hoikit.training.jobs.duet.action_labels import gather
from hoikit.training.jobs.duet.people import Labelled, embed_labelled
from hoikit.training.sources import Source, read_sources
from hoikit.vocabulary import Class, Vocabulary

Array = np.ndarray

ATTRIBUTES = Path(__file__).parents[1] / "datasets/attributes/labels.csv"
# How often an attribute is taken to be true where it is asked. It sets what a score of 0.5 means.
ATTRIBUTE_PRIOR = 0.4
RANK, ADAPTER_VARIANCE = 48, 20.0
PRESENCE_VARIANCE, TEXT_WEIGHT = 100.0, 3.0
SOMEBODY = (
    "a person, a man, a woman, a child, people, a person's hands, hands at work, a close-up of a "
    "face, a person's legs and feet"
)
NOBODY = (
    "an animal, a dog, a cat, a bird, a fish, an insect, a monkey, a reptile, a horse, a wild "
    "animal, a plant, flowers, trees, a landscape, the sea, the sky, a building, an empty street,"
    " an empty room, a kitchen, an office, furniture, a car, a truck, a train, a boat, an "
    "aircraft, a bicycle, food, fruit, a drink, a tool, a machine, an appliance, an electronic "
    "device, a musical instrument, sports equipment, clothing, a toy, a doll, a statue, an "
    "object, a container, a sign, text, a pattern, a blank wall, darkness"
)


def logistic(
    features: Array, targets: Array, weights: Array | float = 1.0, variance: float = np.inf
) -> Array:
    """Coefficients for (..., F), and last a shift. A target of NaN is ignored."""
    known = ~np.isnan(targets)
    inputs = np.column_stack([features[known], np.ones(known.sum())])
    weights, targets = np.broadcast_to(weights, targets.shape)[known], targets[known]

    def loss(coefficients: Array) -> tuple[float, Array]:
        logits = inputs @ coefficients
        cost = weights @ (np.logaddexp(0, logits) - targets * logits)
        pull = np.append(coefficients[:-1], 0) / variance
        gradient = inputs.T @ (weights * (sigmoid(logits) - targets))
        return cost + pull @ coefficients / 2, gradient + pull

    return minimize(loss, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x


def balanced(targets: Array, prior: float) -> Array:
    share = np.nanmean(targets, 0)
    return np.where(targets == 1, prior / share, (1 - prior) / (1 - share))


def blank_parameters(dim: int, unseen: list[str]) -> person_head.Parameters:
    captions, groups = [], []
    for group in ("everyday", "activities", "attributes"):
        texts = [text for text in tables.phrases(group) if text not in unseen]
        captions += map(person_caption, texts)
        groups += [group] * len(texts)
    zeros = (
        np.zeros(shape, np.float32)
        for shape in ((3, 2), (3, 4), (2, RANK, dim), dim + 1, (2, 3), dim, 0)
    )
    untrained = np.array([], str), np.zeros((0, dim + 1), np.float32)
    return person_head.Parameters(np.array(captions), np.array(groups), *zeros, *untrained)


def split(actions: Source, number: int) -> tuple[Source, list[str]]:
    """Without the photos of every fourth phrase, and those phrases."""
    unseen = list(actions.vocabulary.verbs[number::4])
    scenes = [scene for scene in actions.scenes if scene.interactions[0].verb not in unseen]
    return actions._replace(scenes=scenes, vocabulary=Vocabulary.from_scenes(scenes)), unseen


def read_attributes(data: Path) -> tuple[list[Scene], list[str], Array]:
    """The scenes, the texts, and each person's targets."""
    with ATTRIBUTES.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    texts = list(rows[0])[5:]
    people = [Instance(tuple(map(float, list(row.values())[1:5])), "person") for row in rows]
    scenes = [
        Scene(str(data / r["image"]), 0, 0, [p], []) for r, p in zip(rows, people, strict=True)
    ]
    return scenes, texts, np.array([[float(row[t] or "nan") for t in texts] for row in rows])


def calibrate(
    scorer: PersonScorer, labelled: Labelled, texts: list[str], targets: Array, kind: str
) -> None:
    """Each text is scored as if it were new: it has no probe, and is not among its competitors."""
    prepared = scorer.prepare(texts)
    weights = balanced(targets, ATTRIBUTE_PRIOR) if kind == "attribute" else np.ones_like(targets)
    for framing in Framing:
        people = labelled.cropped if framing == Framing.CROPPED else labelled.uncropped
        features = np.atleast_3d(getattr(scorer.head, f"{kind}_logits")(people, prepared))
        rows = people.framings == framing
        getattr(scorer.head.parameters, kind)[framing] = logistic(
            features[rows], targets[rows], weights[rows]
        )


def fit_adapter(head: person_head.PersonHead, images: Array, texts: Array) -> Array:
    """Draws each image embedding (N, E) to its phrase's (N, E), as PhraseHOI's distillation does.

    The loss is a softmax over the whole bank, so that the map also suits phrases without labels.
    """
    bank = head.activities - head.activities.mean(0)
    targets, rows = head.cosines(texts, head.activities).argmax(1), np.arange(len(images))
    before = person_head.LOGIT_SCALE * images @ head.activities.T
    inputs, shape = (images - head.parameters.mean) * ADAPTER_VARIANCE**0.5, (images.shape[1],) * 2

    def loss(flat: Array) -> tuple[float, Array]:
        errors = softmax(before + inputs @ flat.reshape(shape).astype(np.float32) @ bank.T)
        cost = -np.log(errors[rows, targets].clip(min=1e-30)).sum()
        errors[rows, targets] -= 1
        return cost + flat @ flat / 2, (inputs.T @ (errors @ bank)).ravel() + flat

    options = {"maxiter": 12, "maxcor": 4}
    best = minimize(loss, np.zeros(shape).ravel(), jac=True, method="L-BFGS-B", options=options)
    left, values, right = np.linalg.svd(best.x.reshape(shape) * ADAPTER_VARIANCE**0.5)
    return np.stack([(left * values).T[:RANK], right[:RANK]]).astype(np.float32)


def fit_presence(
    scorer: PersonScorer, extractor: Extractor, scenes: list[Scene], people: People
) -> Array:
    """People and objects in their hands, against other objects and places without people.

    Those are all from everyday photos, so the text's own direction is added for other domains.
    The bias leaves one in a hundred of the positives below 0.
    """

    def crops(scene: Scene) -> list[tuple[Array, bool]]:
        photo = read_photo(scene.image, extractor.detector.short_side)
        found, random = (
            extractor.detector(photo),
            np.random.default_rng(photo.pixels.getpixel((9, 9))),
        )
        persons, rows = found.boxes[found.labels == "person"], found.nms(0.5, 0.7)
        sides = random.uniform(0.15, 0.6, (20, 1))
        starts = random.uniform(0, 1 - sides, (20, 2))
        places = [
            b
            for b in np.hstack([starts, starts + sides])
            if not boxes.intersection(b, persons).any()
        ]
        results = []
        for box in [*found.boxes[rows[found.labels[rows] != "person"]][:2], *places[:1]]:
            covered = (boxes.intersection(box, persons) / boxes.area(box)).max(initial=0)
            crop = pixels.crop(photo.pixels, box, 0.7 * (held := covered > 0.9))
            if (held or not covered) and min(crop.size) >= (80 if held else 30):
                results.append((extractor.encoder.encode_image(crop, np.zeros((0, 4))).image, held))
        return results

    found = [row for result in in_streams(crops, scenes, extractor.backend) for row in result()]
    found += [
        (view, True) for view in people.views[:, ::2].reshape(-1, len(found[0][0])) if view.any()
    ]
    images, targets = (np.array(column, np.float32) for column in zip(*found, strict=True))
    probe = logistic(images, targets, balanced(targets, 0.5), PRESENCE_VARIANCE)[:-1]
    somebody, nobody = (
        scorer.embed([f"a photo of {text}." for text in texts.split(", ")]).mean(0)
        for texts in (SOMEBODY, NOBODY)
    )
    weights = probe + TEXT_WEIGHT * person_head.LOGIT_SCALE * (somebody - nobody)
    return np.append(weights, -np.quantile(images[targets == 1] @ weights, 0.01))


def fusion_rows(
    predictor: Predictor,
    scorer: PersonScorer,
    scenes: list[Scene],
    texts: list[str],
    truth: Callable[[Scene, Array, list[Class]], Array],
) -> Array:
    """(people, texts, 3): the person head's logit, the pair head's, and the target."""
    config, extractor, parse = predictor.config, predictor.extractor, Parser(predictor.config.seen)
    names = [pair_classes(parse(text).clauses[0], config.seen)[0] for text in texts]
    vocabulary, labels = Vocabulary(names), extractor.detector.labels
    embeddings = embed_texts(scorer.encoder, prompts(vocabulary, labels), predictor.texts)
    classes = Classes(vocabulary, labels, embeddings, config.shape, config.seen)
    score = scorer.logits(texts)

    def rows(scene: Scene) -> Array:
        photo = read_photo(scene.image, extractor.detector.short_side)
        features = extractor(photo, extractor.detector(photo))
        if not (count := features.people):
            return np.zeros((0, len(texts), 3))
        xyxy, present = features.boxes[:count], features.scores[:count]
        targets = truth(scene, xyxy, names)
        kept = (present >= CONFIDENT) & ~np.isnan(targets).all(1)
        kept &= kept.cumsum() <= 3
        people = uncropped(features.person_embeddings(), xyxy / photo.scale, present)
        people = cropped(people, scorer.encoder, photo, xyxy / photo.scale, kept)
        # The member that never saw the photo, and not the probes, which did.
        fold = int(digest(f"0 {Path(scene.image).name}"), 16) % config.shape.head.members
        found = run_head(predictor.head, None, Sample(features), classes, config.shape)
        pairs = decode(
            features, found._replace(logits=found.logits[[fold]]), classes, config.calibration
        )
        best = np.zeros((count, len(vocabulary)))
        np.maximum.at(best, (pairs.pairs[:, 0], found.class_ids), pairs.scores)
        paired = pair_logits(best[:, [vocabulary.index[name] for name in names]], present[:, None])
        return np.stack([score(people), paired, targets], axis=2)[kept]

    return np.concatenate([result() for result in in_streams(rows, scenes, extractor.backend)])


def calibrate_fusion(
    predictor: Predictor, scorer: PersonScorer, actions: Source, paired: Source
) -> None:
    parse, labels = Parser(predictor.config.seen), predictor.detector.labels
    texts = [
        verb for verb in actions.vocabulary.verbs
        if any(obj in labels for _, obj in parse(verb).links)
    ]  # fmt: skip

    def action_truth(scene: Scene, xyxy: Array, _: object) -> Array:
        same = boxes.iou(xyxy, np.array(scene.instances[0].box)) >= 0.5
        return np.where(same[:, None], np.array(texts) == scene.interactions[0].verb, np.nan)

    def pair_truth(scene: Scene, xyxy: Array, names: list[Class]) -> Array:
        targets = np.zeros((len(xyxy), len(names)))
        for triplet in scene.triplets():
            same = boxes.iou(xyxy, np.array(triplet.person.box)) >= 0.5
            targets[np.ix_(same, [name == triplet.name for name in names])] = 1
        return targets

    counts = Counter(t.name for scene in paired.scenes for t in scene.triplets())
    common = [parse(" ".join(name)).clauses[0].text for name, n in counts.items() if n >= 5]
    sets = (actions.scenes[::3], texts, action_truth), (paired.scenes, common, pair_truth)
    for row, arguments in enumerate(sets):
        table = fusion_rows(predictor, scorer, *arguments)
        scorer.head.parameters.fusion[row] = logistic(table[..., :2], table[..., 2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--split", type=int, choices=range(4))
    parser.add_argument("--output", type=Path)
    args, folder, unseen = parser.parse_args(), SHIPPED["duet"], []
    detector = hoikit.load(vocabulary="default")
    predictor, backend = detector.model.predictor, detector.model.backend
    actions, wide = read_sources(
        [args.data / f"{n}/train.jsonl" for n in ("actions", "wide")]
    ).photos
    extractor, known = predictor.extractor, predictor.texts
    if args.split is not None:
        (actions, unseen), folder = split(actions, args.split), shutil.copytree(folder, args.output)
    if args.large:
        settings = replace(extractor.settings, encoder=pretrained.SIGLIP_LARGE)
        extractor, known = Extractor(settings, backend), {}
        actions = actions._replace(scenes=actions.scenes[::4])
    scorer = PersonScorer(
        extractor.encoder, blank_parameters(extractor.encoder.embed_dim, unseen), known
    )

    people = embed_labelled(actions.scenes, extractor)
    examples, parameters = gather([(actions, people)], scorer), scorer.head.parameters
    parameters.mean[:] = examples.inputs.mean((0, 1))
    calibrate(scorer, people, examples.texts, examples.targets, "activity")
    scenes, texts, targets = read_attributes(args.data)
    step = 2 if args.large else 1
    described = embed_labelled(scenes[::step], extractor)
    calibrate(scorer, described, texts, targets[::step], "attribute")
    if args.large:
        parameters._replace(adapter=parameters.adapter[:, :0]).write(LARGE)
    else:
        parameters.presence[:] = fit_presence(
            scorer, extractor, wide.scenes + actions.scenes[::-4], described.cropped
        )
        calibrate_fusion(predictor, scorer, actions, wide)
        phrases = scorer.prepare(examples.texts).embeddings[examples.targets.argmax(1)]
        parameters.adapter[:] = fit_adapter(scorer.head, examples.inputs[0], phrases)
        whitening = fit_whitening(np.vstack([examples.inputs[0], described.cropped.blended()]))
        scorer = PersonScorer(
            scorer.encoder, parameters._replace(whitening=whitening), scorer.known
        )
        taught(scorer, gather([(actions, people)], scorer)).write(folder)
    fitted = ("activity", "attribute", "fusion")
    print(json.dumps({n: getattr(parameters, n).astype(float).round(2).tolist() for n in fitted}))


if __name__ == "__main__":
    main()
