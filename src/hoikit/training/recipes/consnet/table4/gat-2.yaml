# Table 4: a GAT of 2 layers.
extends: consnet/hico-det
semantic: {depth: 2}
