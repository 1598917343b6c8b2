"""Find the interactions in a public-domain portrait of Grace Hopper, and save a drawing."""

from pathlib import Path

from matplotlib.cbook import get_sample_data

import hoikit

scene = hoikit.load().detect(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
print(scene)

drawing = Path("demo/drawing.jpg")
drawing.parent.mkdir(exist_ok=True)
scene.draw().save(drawing, quality=90)
print(f"The drawing is in {drawing}")
