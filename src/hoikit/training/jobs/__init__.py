"""How each model is trained: its recipe, its batches, and what it saves. Each exports `JOB`."""
