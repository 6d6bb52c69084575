"""The reader and the decoder, each run as `python -m feedline_daemon.workers`."""
