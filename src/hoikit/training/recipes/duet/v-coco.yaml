extends: duet/hico-det
head: {hidden_dim: 192, appearance_dim: 48, feature_dropout: 0.2}
appearance_decay: 1.0
