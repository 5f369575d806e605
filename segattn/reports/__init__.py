"""The HTML pages that the commands write. Each page has a module here, with its charts, and a file in templates/."""
