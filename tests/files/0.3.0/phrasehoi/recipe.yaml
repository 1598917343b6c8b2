model: phrasehoi
seed: 0
schedule:
  epochs: 2
  batch_size: 4
  accumulate: 1
  optimiser: adamw
  rate: 0.0008
  momentum: 0.9
  weight_decay: 0.0001
  warmup_steps: 50
  warmup_from: 0.0
  drop_at: 0.85
  clip: 0.1
  precision: auto
  steps_per_epoch: null
  validate_every: 15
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
augment:
  flip: 0.5
  colour: 0.5
  crop: 0.5
  short_sides:
  - 64
  long_side: 900
cached_views: 2
frozen:
- '*query_position*'
- '*decoder.layers.[01].*'
- '*decoder*.mlp.*'
backbone_rate: 0.1
head_rate: 4.0
dropout: 0.0
background_weight: 0.02
branches: both
keep: both
heads: fixed
words:
  source: words.txt
  contextual: false
  limit: null
phrases:
  method: concatenation
  language_model: openai-community/openai-gpt@1e0d4f3028acbffb47fe933cea64619c5ec1a002
composition:
  neighbours: 10
  similarity: 0.7
  verb_chance: 0.8
  object_chance: 0.2
loss:
  alpha: 0.1
  beta: 10.0
  margin: 0.5
  distil: l1
  balanced: true
  auxiliary: true
decode:
  top: 200
  overlap: 0.5
  snap: null
threshold: 0.5
