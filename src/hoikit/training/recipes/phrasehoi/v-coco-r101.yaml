# V-COCO with ResNet-101, which the paper does not report.
extends: phrasehoi/hico-det-r101
decode: {top: 35}
