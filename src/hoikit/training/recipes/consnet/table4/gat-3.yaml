# Table 4: a GAT of 3 layers.
extends: consnet/hico-det
semantic: {depth: 3}
