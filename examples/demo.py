"""Ask about a public-domain portrait of Grace Hopper in plain words, and save a drawing."""

from pathlib import Path

from matplotlib.cbook import get_sample_data

import hoikit

photo = str(get_sample_data("grace_hopper.jpg", asfileobj=False))
phrases = ["wearing a tie", "wearing glasses", "not wearing a helmet", "riding a horse"]
scene = hoikit.load(phrases=phrases).detect(photo)
print(scene)

drawing = Path("demo/drawing.jpg")
drawing.parent.mkdir(exist_ok=True)
scene.draw().save(drawing, quality=90)
print(f"The drawing is in {drawing}")
