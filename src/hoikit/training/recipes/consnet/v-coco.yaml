# Table 1. The paper gives one schedule for both datasets.
extends: consnet/hico-det
