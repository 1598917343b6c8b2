# Table 3: unseen combinations, set 1. The paper reports the mean of the five.
extends: consnet/hico-det
unseen: {split: uc1}
