# Table 4: a GAT of 4 layers.
extends: consnet/hico-det
semantic: {depth: 4}
