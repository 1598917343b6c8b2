"""The models. PyTorch is imported only by their networks and losses, and only when one is built."""
