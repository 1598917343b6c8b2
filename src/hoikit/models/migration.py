"""Format 1 (release 0.3.0) in today's names: settings, weights, and an exported duet's inputs."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from hoikit.runtime.graph import Runner

_SETTINGS = {
    "appearance_width": "appearance_dim", "decode.overlap": "nms_iou",
    "features.overlap": "nms_iou", "head.appearance": "appearance_dim",
    "head.embeddings": "detector_embeddings", "head.rounds": "attention_layers",
    "head.width": "hidden_dim", "own_variance": "verb_variance", "precision": "target_precision",
    "schedule.precision": "dtype", "semantic.width": "hidden_dim", "visual.width": "embed_dim",
    "box_width": "detector_dim", "late": "novel_verbs", "phrase_width": "phrase_dim",
    "region_width": "embed_dim",
}  # fmt: skip
_MEMBER = {
    "layout": "spatial_proj", "join": "fusion", "mix": "mlp", "rivalry": "attention",
    "bid": "logits", "say": "value", "hear": "output", "text_name": "label_proj",
    "text_verb": "verb_proj", "text_phrase": "phrase_proj", "look_box": "detector_proj",
    "look_region": "region_proj", "look": "appearance_proj", "trust": "similarity_proj",
    "own": "verb_weights", "prior": "prior_proj", "interactive": "interactiveness",
    "look_levels": "level_visual_proj", "text_levels": "level_text_proj",
}  # fmt: skip
_WEIGHTS = {
    "text_centre": "text_mean", "region_centre": "region_mean", "box_centre": "detector_mean",
    "box_scale": "detector_scale", "thing": "object",
}  # fmt: skip


def setting_name(key: str) -> str:
    """For a dotted key of a recipe or of config.json."""
    head, dot, last = key.rpartition(".")
    return head + dot + _SETTINGS.get(key.removeprefix("shape."), last)


def settings(tree: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    return {
        setting_name(prefix + key).removeprefix(prefix): (
            settings(value, f"{prefix}{key}.") if isinstance(value, Mapping) else value
        )
        for key, value in tree.items()
    }


def weights(state: Mapping[str, Any]) -> dict[str, Any]:
    def name(key: str) -> str:
        table = _MEMBER if re.search(r"\bmembers\.", key) else _WEIGHTS
        return ".".join(table.get(part, part) for part in key.split("."))

    return {name(key): value for key, value in state.items()}


def exported_duet(network: Runner) -> Runner:
    """Its graph takes the priors as one array, and the image embeddings as one table."""

    def run(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
        labels, classes, *priors, verbs = inputs[:7]
        *boxes, images, each, unions, image_ids, pairs, spatial, candidates = inputs[7:]
        places = image_ids, len(images) + pairs, len(images) + len(each) + np.arange(len(pairs))
        table, rows = np.concatenate([images, each, unions]), np.column_stack(places)
        packed = labels, classes, np.column_stack(priors), verbs, *boxes, table, pairs, rows
        return network(*packed, spatial, candidates)

    return run
