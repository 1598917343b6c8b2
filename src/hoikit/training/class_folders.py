"""A folder whose sub-folders are named for phrases, as scenes."""

import logging
from pathlib import Path

from hoikit.errors import HoikitError
from hoikit.language.parsing import Parser
from hoikit.media import find_images, image_size
from hoikit.scene import Instance, Interaction, Scene
from hoikit.vocabulary import Vocabulary, normalise

log = logging.getLogger(__name__)


def read_class_folders(folder: Path) -> list[Scene]:
    """Nobody has a box, so each photo's person is the whole frame."""
    scenes, loose, parse = [], 0, Parser(Vocabulary(()))
    for path in find_images(folder):
        name, *rest = path.relative_to(folder).parts
        if not rest:
            loose += 1
        elif name != "__MACOSX":
            width, height = image_size(path)
            person, link = (
                Instance((0, 0, width, height), "person"),
                Interaction(0, normalise(name), None),
            )
            scenes.append(Scene(str(path), width, height, [person], [link]))
    names = {Path(scene.image).relative_to(folder).parts[0] for scene in scenes}
    if not scenes:
        raise HoikitError(
            f"{folder}: has no sub-folder of photos; name one for each phrase, such as "
            f"{folder / 'wearing a helmet'}, or give a label file, such as labels.jsonl"
        )
    for name in sorted(names):
        try:
            parse(name)
        except HoikitError as error:
            raise HoikitError(f"{folder / name}: {error}") from None
    if {*map(normalise, names)} <= {"images", "photos", "train", "val", "valid", "test"}:
        raise HoikitError(
            f"{folder}: its sub-folders, such as {min(names)!r}, name no phrase; give the label "
            "file, or the folder that has a sub-folder for each phrase"
        )
    if loose:
        log.warning("%s: left out %d photos that lie in no sub-folder", folder, loose)
    for child in sorted(folder.iterdir()):
        if child.is_dir() and child.name not in names and not child.name.startswith((".", "__")):
            log.warning("%s: holds no photos, so its phrase is not taught", child)
    return scenes
