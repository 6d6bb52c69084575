"""What is behind `feedline.torch`. It imports torch, and no framework."""
