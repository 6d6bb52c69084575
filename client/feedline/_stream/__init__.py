"""What a trainer holds: feeds, streams, batches and saved state."""
