# Table 4: MLP in the GAT's place.
extends: consnet/hico-det
semantic: {kind: mlp}
