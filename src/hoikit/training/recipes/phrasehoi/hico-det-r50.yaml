# PhraseHOI with ResNet-50 on HICO-DET as published (Table 1). Google's word2vec file must be in the
# working folder. A batch of 64 wants several GPUs, or schedule.accumulate.
model: phrasehoi
schedule:
  epochs: 200
  batch_size: 64
  optimiser: adamw
  rate: 1.0e-4
  weight_decay: 1.0e-4
  warmup_steps: 0
  drop_at: 0.75
  clip: 0.1
  checkpoint_every: 1
  validate_every: 5
  workers: 8
  dtype: 32-true # the paper names no mixed precision; bf16-mixed is faster on a GPU
detector: {short_side: 640, long_side: 900}
augment: {flip: 0.5, colour: 0.5, crop: 0.5, short_sides: [448, 480, 512, 544, 576, 608, 640], long_side: 900}
cached_views: 0
frozen: []
backbone_rate: 0.1
head_rate: 1
heads: random
dropout: 0.1
background_weight: 0.02
empty_images: false
branches: both
words: {source: GoogleNews-vectors-negative300.bin}
phrases: {method: concatenation}
composition: {neighbours: 10, similarity: 0.7, verb_chance: 0.8, object_chance: 0.2}
loss: {alpha: 0.1, beta: 10, margin: 0.5, distil: l1, balanced: true, auxiliary: true}
decode: {top: 200, nms_iou: 0.5, snap: null}
