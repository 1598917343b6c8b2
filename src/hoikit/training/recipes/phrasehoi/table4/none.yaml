# Table 4: no triplet loss.
extends: phrasehoi/table2/l1
