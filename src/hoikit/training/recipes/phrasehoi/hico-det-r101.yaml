# Table 1, with ResNet-101.
extends: phrasehoi/hico-det-r50
detector: {source: facebook/detr-resnet-101}
schedule: {batch_size: 32}
