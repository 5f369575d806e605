"""Pictures of a scan with its masks and attention maps: `figure` for a still one, and `view` for a notebook.

Both read a case into `CaseLayers` (case.py), check their arguments into `DisplayOptions` (options.py), and draw with
`PlanesRenderer` (renderer.py). planes.py alone decides which side of the patient is drawn where. The HTML pages, and
the charts that only they show, are in `segattn.reports`.
"""
