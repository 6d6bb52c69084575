"""The supervisor: sockets, streams, and the workers that serve them."""
