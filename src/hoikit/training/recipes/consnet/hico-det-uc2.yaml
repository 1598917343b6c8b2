# Table 3: unseen combinations, set 2. The paper reports the mean of the five.
extends: consnet/hico-det
unseen: {split: uc2}
