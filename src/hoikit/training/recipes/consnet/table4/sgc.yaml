# Table 4: SGC in the GAT's place.
extends: consnet/hico-det
semantic: {kind: sgc}
