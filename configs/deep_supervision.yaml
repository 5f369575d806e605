# A loss on every decoder level, whose weight halves with each.
network:
  head: deep
