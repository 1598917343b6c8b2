# For your own labels on a GPU: every layer trains, on augmented photos. These settings are untuned.
model: phrasehoi
schedule: {epochs: 100, batch_size: 16, rate: 2.0e-4, checkpoint_every: 1, validate_every: 10, workers: 4}
cached_views: 0
frozen: []
head_rate: 10
dropout: 0.1
decode: {snap: null}
