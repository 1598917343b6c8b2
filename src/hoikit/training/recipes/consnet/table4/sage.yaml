# Table 4: SAGE in the GAT's place.
extends: consnet/hico-det
semantic: {kind: sage}
