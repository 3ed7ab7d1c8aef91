"""The worker: reading the log, answering requests, and upkeep."""
