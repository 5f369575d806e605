"""From a stored model and a scan to labels on the scan's grid. Nothing here imports Lightning."""
