# No deep supervision: the loss is computed only on the finest level.
network:
  head: single
