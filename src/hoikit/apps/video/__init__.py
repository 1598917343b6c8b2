"""From video to events."""
