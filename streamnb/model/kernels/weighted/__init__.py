"""Naive Bayes with a learned weight on each term."""
