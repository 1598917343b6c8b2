# Table 2c: l1 distillation, without the triplet loss.
extends: phrasehoi/hico-det-r50
loss: {distil: l1, beta: 0}
