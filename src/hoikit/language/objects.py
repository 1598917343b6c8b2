"""The other names that people and detectors give to an object."""

from collections.abc import Container

PERSON = "person", "people", "human", "someone", "somebody"

_SYNONYMS = {
    "aeroplane": "airplane",
    "ball": "sports ball",
    "bike": "bicycle",
    "cellphone": "cell phone",
    "computer": "laptop",
    "diningtable": "dining table",
    "doughnut": "donut",
    "fridge": "refrigerator",
    "hair dryer": "hair drier",
    "hotdog": "hot dog",
    "knives": "knife",
    "mobile phone": "cell phone",
    "motor bike": "motorcycle",
    "motor cycle": "motorcycle",
    "motorbike": "motorcycle",
    "necktie": "tie",
    "phone": "cell phone",
    "plane": "airplane",
    "pottedplant": "potted plant",
    "racket": "tennis racket",
    "remote control": "remote",
    "ski": "skis",
    "smartphone": "cell phone",
    "sofa": "couch",
    "table": "dining table",
    "television": "tv",
    "tvmonitor": "tv",
} | dict.fromkeys((*PERSON, "man", "woman"), "person")


def object_name(name: str, names: Container[str]) -> str | None:
    """The one of `names` that this word, its singular or a common synonym stands for."""
    spellings = [name, name.removesuffix("s"), name.removesuffix("es")]
    spellings += [_SYNONYMS[spelling] for spelling in spellings if spelling in _SYNONYMS]
    return next((spelling for spelling in spellings if spelling in names), None)
