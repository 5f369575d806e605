"""Pictures, the notebook viewer and HTML reports."""
