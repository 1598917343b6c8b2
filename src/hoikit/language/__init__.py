"""Words and phrases as vectors."""
