"""Training duet's head on cached features.

Each member of the head leaves out one fold of the photos. So one run also gives held-out
predictions for every photo, which fit the probes, calibrate the scores and estimate the accuracy.
"""

from hoikit.training.jobs.duet.job import DuetJob

JOB = DuetJob
