"""HICO-DET scored one detection at a time: the reference for the tests and the speed benchmark."""

from collections import defaultdict


def iou(a, b):
    width, height = min(a[2], b[2]) - max(a[0], b[0]), min(a[3], b[3]) - max(a[1], b[1])
    shared = max(width, 0) * max(height, 0)
    covered = (a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared
    return shared / covered if covered > 0 else 0


def hico_det(truth, predictions):
    """AP by (verb, object), for predictions that are in the order of the truth's images."""
    labels, positives, detections = defaultdict(list), defaultdict(int), defaultdict(list)
    for image, scene in enumerate(truth):
        for person, verb, obj, _ in scene.resolved():
            labels[image, verb, obj.label].append((person.box, obj.box))
            positives[verb, obj.label] += 1
    for image, scene in enumerate(predictions):
        for person, verb, obj, score in scene.resolved():
            detections[verb, obj.label].append((score, image, person.box, obj.box))

    result = {}
    for name, count in positives.items():
        claimed, curve = set(), []
        for _, image, person, obj in sorted(detections[name], key=lambda row: -row[0]):
            best, target = 0, None
            for number, label in enumerate(labels.get((image, *name), ())):
                overlap = min(iou(person, label[0]), iou(obj, label[1]))
                if overlap > best:
                    best, target = overlap, (image, number)
            if best >= 0.5:
                claimed.add(target)
            curve.append((len(claimed) / count, len(claimed) / (len(curve) + 1)))
        levels = [
            max((precision for recall, precision in curve if recall >= k * 0.1), default=0)
            for k in range(11)
        ]
        result[name] = 100 * sum(levels) / 11
    return result
