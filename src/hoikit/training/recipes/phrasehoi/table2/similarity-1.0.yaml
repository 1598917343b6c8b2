# Table 2b: label composition above a cosine of 1.0.
extends: phrasehoi/hico-det-r50
composition: {similarity: 1.0}
