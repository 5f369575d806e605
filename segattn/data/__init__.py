"""From a dataset on disk to a plan and a cache of preprocessed cases. Nothing here imports torch."""
