# ConsNet on HICO-DET as published (Table 2). ELMo's two files must be in the folder ./elmo.
model: consnet
schedule:
  epochs: 5
  batch_size: 64
  optimiser: sgd
  rate: 0.01
  momentum: 0.9
  weight_decay: 1.0e-4
  warmup_steps: 500
  warmup_from: 0.1 # the paper's 0.001; its release starts at 0.001 of the rate
  dtype: 32-true
words: {source: elmo}
detector: {source: torchvision/fasterrcnn_resnet50_fpn, short_side: 800, long_side: 1333}
maps: [c5, memory] # used only if the source is changed to a DETR
candidates: {person_score: 0.5, object_score: 0.1, people: 10, objects: 20, people_as_objects: 3}
visual: {embed_dim: 1024, layout: area, gamma: 10, dropout: 0}
semantic: {kind: gat, depth: 3, hidden_dim: 4096, heads: 8, last_heads: 4}
graph: {action_links: 2, object_links: 3, interaction_links: 3, visual_weight: 0.6, word_weight: 0.5}
scores: {interactiveness: 0.01, least: 0.001}
eta: 80
positive_share: 0.25
negatives_each: 50
