# ConsNet-F (Table 2). First train detector/hico-det into runs/hico-det-detector.
extends: consnet/hico-det
detector: {source: runs/hico-det-detector}
