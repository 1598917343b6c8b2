# Table 3, with ResNet-50.
extends: phrasehoi/hico-det-r50
decode: {top: 35} # as the baseline has it for V-COCO
