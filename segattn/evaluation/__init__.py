"""Scores of predictions against references, and the statistics on them. To add a metric, see metrics.py."""
