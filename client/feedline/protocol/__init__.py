"""What the client and the daemon share: messages, addresses, the spec, limits, endpoints, keys and errors."""
