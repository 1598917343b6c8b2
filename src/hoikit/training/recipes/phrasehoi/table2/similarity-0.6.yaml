# Table 2b: label composition above a cosine of 0.6.
extends: phrasehoi/hico-det-r50
composition: {similarity: 0.6}
