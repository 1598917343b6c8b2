# Table 2c: cosine distillation, without the triplet loss.
extends: phrasehoi/hico-det-r50
loss: {distil: cosine, beta: 0}
