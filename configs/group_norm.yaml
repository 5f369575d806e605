# Group norm, with up to eight groups.
network:
  norm: group
