"""Cases, checks and caches for training and prediction."""
