# Table 6, whose figures are those without label composition.
extends: phrasehoi/table2/similarity-1.0
