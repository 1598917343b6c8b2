"""duet: a frozen detector, one pass of a frozen image-text encoder, and a small pair head."""
