"""A training run: its description, its folder, and the work on each of its folds."""
