# Table 2b: label composition above a cosine of 0.8.
extends: phrasehoi/hico-det-r50
composition: {similarity: 0.8}
