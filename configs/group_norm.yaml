# Group norm, in up to eight groups.
network:
  norm: group
