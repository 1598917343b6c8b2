model: duet
seed: 0
schedule:
  epochs: 2
  batch_size: 4
  accumulate: 1
  optimiser: adamw
  rate: 0.002
  momentum: 0.9
  weight_decay: 0.1
  warmup_steps: 30
  warmup_from: 0.0
  drop_at: null
  clip: null
  precision: 32-true
  steps_per_epoch: null
  validate_every: 1
  checkpoint_every: 1
  workers: 0
unseen:
  split: null
  verbs: []
  objects: []
  classes: []
  whole_pairs: true
features:
  detector:
    source: detr
    short_side: 64
    long_side: 800
  encoder: siglip
  person_score: 0.1
  object_score: 0.05
  people: 12
  objects: 20
  overlap: 0.5
head:
  members: 2
  width: 8
  rounds: 1
  appearance: 2
  dropout: 0.1
  feature_dropout: 0.3
drop_embeddings: 0.3
drop_regions: 0.1
jitter: 0.04
appearance_decay: 3.0
power: 2.0
precision: 0.78
