"""Voxels with their place in the world, and the labels that masks hold. Nothing here imports torch."""
