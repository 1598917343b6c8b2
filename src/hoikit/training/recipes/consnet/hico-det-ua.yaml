# Table 3: unseen actions.
extends: consnet/hico-det
unseen: {split: ua}
