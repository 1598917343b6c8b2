# Table 2c: kl distillation, without the triplet loss.
extends: phrasehoi/hico-det-r50
loss: {distil: kl, beta: 0}
