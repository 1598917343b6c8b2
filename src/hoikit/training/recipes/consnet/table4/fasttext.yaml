# Table 4: fastText, from a file in the working folder.
extends: consnet/hico-det
words: {source: cc.en.300.bin}
