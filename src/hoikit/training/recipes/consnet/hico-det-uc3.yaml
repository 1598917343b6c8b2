# Table 3: unseen combinations, set 3. The paper reports the mean of the five.
extends: consnet/hico-det
unseen: {split: uc3}
