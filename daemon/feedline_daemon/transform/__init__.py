"""From a stream's ops to its pixels and values: the compiled program, and what runs it."""
