# Table 4: GCN in the GAT's place.
extends: consnet/hico-det
semantic: {kind: gcn}
