# Table 3: unseen combinations, set 0. The paper reports the mean of the five.
extends: consnet/hico-det
unseen: {split: uc0}
