"""The MONAI pipeline and the Lightning modules."""
