"""From a dataset's fingerprint and a budget to a plan and a recipe. These are pure functions, without torch."""
