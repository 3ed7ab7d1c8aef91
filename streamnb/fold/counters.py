"""The names of what the fold counts, as checkpoints, `status` and Prometheus spell them."""

REJECTED = "rejected"
"""Events, labels and other entries that became dead letters."""
DUPLICATES = "duplicates"
"""Events, rows, labels and retried entries that were skipped because they had come before."""
LOST = "lost"
"""Entries that left the log unread, or that Redis lost in a failover."""
LABELLED = "labelled"
"""Predictions that were learned with a late label."""
CORRECTED = "corrected"
"""Late labels that replaced another label."""
FORGOTTEN = "forgotten"
"""Requests to forget a prediction's row."""
UNLEARNED = "unlearned"
"""Events that took a row back."""

COUNTERS = (REJECTED, DUPLICATES, LOST, LABELLED, CORRECTED, FORGOTTEN, UNLEARNED)
OF_LATE_LABELS = (LABELLED, CORRECTED, FORGOTTEN)
