model: duet
seed: 0
schedule:
  epochs: 2
  batch_size: 4
  accumulate: 1
  optimiser: adamw
  rate: 0.003
  momentum: 0.9
  weight_decay: 0.1
  warmup_steps: 30
  warmup_from: 0.0
  drop_at: null
  clip: null
  precision: 32-true
  steps_per_epoch: null
  validate_every: 3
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
    source: detr
    short_side: 64
    long_side: 800
    int8: true
  encoder: siglip
  encoder_scale: 1.0
  int8: true
  person_score: 0.1
  object_score: 0.05
  people: 12
  objects: 20
  overlap: 0.5
head:
  members: 2
  width: 8
  rounds: 1
  appearance: 4
  embeddings: true
  dropout: 0.0
  feature_dropout: 0.0
  priors: true
  interactiveness: true
  levels: 2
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
other_sizes: []
jitter: 0.07
appearance_decay: 3.0
own_variance: 1.0
probe_variance: 1.0
power: 2.5
soft_nms: true
precision: 0.78
