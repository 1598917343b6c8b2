# Table 2c: mse distillation, without the triplet loss.
extends: phrasehoi/hico-det-r50
loss: {distil: mse, beta: 0}
