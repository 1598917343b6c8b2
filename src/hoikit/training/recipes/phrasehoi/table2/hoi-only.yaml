# Table 2a and the first row of 2c: the baseline, HOI Transformer.
extends: phrasehoi/hico-det-r50
branches: hoi
