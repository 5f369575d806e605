# Deep supervision: a loss on every decoder level, with half the weight on each coarser level.
network:
  head: deep
