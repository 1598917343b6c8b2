# ConsNet-F's detector: 20 epochs on HICO-DET's boxes, as the name of the authors' checkpoint says.
# The rest is the usual schedule for fine-tuning Faster R-CNN.
model: detector
detector: {source: torchvision/fasterrcnn_resnet50_fpn, short_side: 800, long_side: 1333}
schedule:
  epochs: 20
  batch_size: 16
  optimiser: sgd
  rate: 0.002
  weight_decay: 1.0e-4
  warmup_steps: 500
  drop_at: 0.8
  clip: null
  workers: 4
  dtype: 32-true
augment: {colour: 0, crop: 0, short_sides: [800], long_side: 1333}
cached_views: 0
backbone_rate: 1
head_rate: 1
