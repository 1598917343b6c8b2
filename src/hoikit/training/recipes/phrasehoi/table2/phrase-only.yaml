# Table 2a: the phrase branch alone.
extends: phrasehoi/hico-det-r50
branches: phrase
