"""Judging a model on a file: the backtest and its report, and the cross-check."""
