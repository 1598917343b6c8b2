extends: duet/hico-det
head: {width: 192, appearance: 48, feature_dropout: 0.2}
appearance_decay: 1.0
