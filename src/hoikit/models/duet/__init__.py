"""duet: a frozen detector, one pass of a frozen image-text encoder, and two small heads."""
