"""Detection over many files."""
