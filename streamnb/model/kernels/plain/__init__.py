"""Textbook naive Bayes."""
