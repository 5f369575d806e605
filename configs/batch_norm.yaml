# Batch norm, which is the default.
network:
  norm: batch
