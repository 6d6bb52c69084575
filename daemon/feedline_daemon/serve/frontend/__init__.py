"""Facing the clients: sockets, access, requests, and a session for each open stream."""
