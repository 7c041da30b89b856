"""What to label, what to check, and how far to trust a result."""
