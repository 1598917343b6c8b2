# Table 6: a random vector for each word.
extends: phrasehoi/table6/word2vec
phrases: {method: random}
