"""How the daemon is doing: status, metrics, the bottleneck, and signs of life."""
