# For a whole benchmark: from scratch, with a wider head that is held back less.
model: duet
start: scratch
schedule: {epochs: 15, batch_size: 32, rate: 1.5e-3, warmup_steps: 500}
head: {hidden_dim: 256, attention_layers: 2, appearance_dim: 96, feature_dropout: 0.1}
appearance_decay: 0.3
