model: duet
seed: 0
schedule:
  epochs: 12
  batch_size: 48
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
  workers: 0
unseen:
  split: null
  verbs: []
  objects: []
  classes: []
  whole_pairs: true
features:
  detector:
    source: facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b
    short_side: 480
    long_side: 800
  encoder: google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2
  person_score: 0.1
  object_score: 0.05
  people: 12
  objects: 20
  overlap: 0.5
head:
  members: 5
  width: 96
  rounds: 1
  appearance: 24
  dropout: 0.1
  feature_dropout: 0.3
drop_embeddings: 0.3
drop_regions: 0.1
jitter: 0.04
appearance_decay: 3.0
power: 2.0
precision: 0.78
