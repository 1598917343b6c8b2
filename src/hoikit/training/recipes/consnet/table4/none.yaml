# Table 4: the visual network alone.
extends: consnet/hico-det
semantic: {kind: none}
