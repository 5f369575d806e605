"""The HTML pages that the commands write, and their templates."""
