model: duet
seed: 0
schedule:
  epochs: 14
  batch_size: 48
  accumulate: 1
  optimiser: adamw
  rate: 0.003
  momentum: 0.9
  weight_decay: 0.1
  warmup_steps: 30
  warmup_from: 0.0
  drop_at: null
  clip: null
  dtype: 32-true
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
start: scratch
features:
  detector:
    source: facebook/detr-resnet-50@1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b
    short_side: 512
    long_side: 864
    int8: true
  encoder: google/siglip2-base-patch16-224@75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2
  encoder_scale: 1.0
  int8: true
  person_score: 0.1
  object_score: 0.05
  people: 12
  objects: 20
  nms_iou: 0.5
head:
  members: 5
  hidden_dim: 160
  attention_layers: 1
  appearance_dim: 24
  detector_embeddings: false
  dropout: 0.1
  feature_dropout: 0.3
  priors: false
  interactiveness: true
  levels: 0
  graph: 0.0
  phrase_branch: false
loss:
  interactiveness: 1.0
  distillation: 1.0
  triplet: 1.0
  margin: 0.5
composition:
  neighbours: 10
  similarity: 1.0
  verb_chance: 0.8
  object_chance: 0.2
words:
  source: sentence-transformers/all-MiniLM-L6-v2@1110a243fdf4706b3f48f1d95db1a4f5529b4d41
  contextual: false
  limit: null
drop_embeddings: 0.3
drop_regions: 0.1
other_sizes:
- - 480
  - 800
  - 1.0
- - 544
  - 768
  - 0.86
- - 576
  - 800
  - 0.86
- - 576
  - 960
  - 1.0
jitter: 0.07
appearance_decay: 3.0
verb_variance: 1.0
probe_variance: 1.0
power: 2.5
soft_nms: true
target_precision: 0.78
