# Table 4: GloVe, from a file in the working folder.
extends: consnet/hico-det
words: {source: glove.6B.300d.txt}
