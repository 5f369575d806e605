# Batch norm, which is the default except for large budgets.
network:
  norm: batch
