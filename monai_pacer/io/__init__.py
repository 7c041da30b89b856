"""Reading and writing images and points."""
