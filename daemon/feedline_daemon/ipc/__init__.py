"""Between the supervisor and its workers: messages, channels and shared memory."""
