"""The pretrained vision networks that the models share."""

from pathlib import Path

from hoikit import pretrained

# The networks that can run in int8, and the ranges that were measured for them.
RANGES = {
    pretrained.DETR: Path(__file__).with_name("ranges") / "detr.safetensors",
    pretrained.SIGLIP: Path(__file__).with_name("ranges") / "siglip.safetensors",
}
