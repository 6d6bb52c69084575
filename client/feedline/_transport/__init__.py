"""Getting batches from daemons: connections, slots, and fetching again after a fault."""
