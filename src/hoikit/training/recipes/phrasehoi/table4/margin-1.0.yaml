# Table 4: a margin of 1.0.
extends: phrasehoi/hico-det-r50
loss: {margin: 1.0}
