"""Running scores of answers against labels, and drift."""
