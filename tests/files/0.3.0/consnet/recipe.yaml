model: consnet
seed: 0
schedule:
  epochs: 2
  batch_size: 4
  accumulate: 1
  optimiser: adamw
  rate: 0.001
  momentum: 0.9
  weight_decay: 0.05
  warmup_steps: 50
  warmup_from: 0.0
  drop_at: null
  clip: null
  precision: auto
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
detector:
  source: detr
  short_side: 64
  long_side: 800
  int8: false
maps:
- memory
candidates:
  person_score: 0.5
  object_score: 0.1
  people: 10
  objects: 20
  people_as_objects: 3
visual:
  width: 8
  layout: sides
  gamma: 10.0
  dropout: 0.5
semantic:
  kind: mlp
  depth: 3
  width: 8
  heads: 8
  last_heads: 4
words:
  source: words.txt
  contextual: true
  limit: null
graph:
  action_links: 2
  object_links: 3
  interaction_links: 3
  visual_weight: 0.6
  word_weight: 0.5
scores:
  interactiveness: 0.01
  least: 0.001
eta: 80.0
positive_share: 0.25
negatives_each: 50
threshold: 0.95
