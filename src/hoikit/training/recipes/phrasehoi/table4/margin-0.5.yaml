# Table 4: a margin of 0.5.
extends: phrasehoi/hico-det-r50
loss: {margin: 0.5}
