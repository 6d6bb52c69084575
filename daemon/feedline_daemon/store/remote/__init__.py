"""A packed dataset in an object store: the downloader, the cache of its ranges, and the store over both."""
