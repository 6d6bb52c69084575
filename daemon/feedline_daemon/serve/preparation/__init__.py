"""Opening a stream: from its spec to its plan and its program, off the event loop."""
