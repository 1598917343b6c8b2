# Table 4: word2vec, from a file in the working folder.
extends: consnet/hico-det
words: {source: GoogleNews-vectors-negative300.bin}
