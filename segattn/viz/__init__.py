"""Pictures of a scan with its masks and attention maps: `figure` for a still one, and the viewer.

Both read a case into `CaseLayers` (reading.py, case.py) and check their arguments into `DisplayOptions` (options.py).
renderer.py draws the still picture, and planes.py says which side of the patient it draws where. The viewer is the
JavaScript in web/, which gets the case as a `Scene` (scene.py), in a notebook (widget.py) or on a page (page.py). The
reports, and the charts that only they show, are in `segattn.reports`.
"""
