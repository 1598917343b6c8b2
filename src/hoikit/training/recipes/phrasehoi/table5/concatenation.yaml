# Table 5: three word vectors side by side.
extends: phrasehoi/hico-det-r50
