"""The base of every configuration record."""

from typing import Annotated

import msgspec

Count = Annotated[int, msgspec.Meta(ge=1)]
Whole = Annotated[int, msgspec.Meta(ge=0)]
Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
Weight = Annotated[float, msgspec.Meta(ge=0)]
Side = Annotated[int, msgspec.Meta(ge=32, le=4096)]


class Settings(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Immutable, checked when read, and saved whole beside whatever it made."""
