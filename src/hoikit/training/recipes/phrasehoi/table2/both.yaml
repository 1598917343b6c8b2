# The full model: the last row of Tables 2a and 2c, and 0.7 in 2b.
extends: phrasehoi/hico-det-r50
