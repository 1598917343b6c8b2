# Table 3: unseen objects.
extends: consnet/hico-det
unseen: {split: uo}
