"""ConsNet: Learning Consistency Graph for Zero-Shot HOI Detection (Liu, Yuan and Chen, 2020)."""
