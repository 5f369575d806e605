"""The commands' Python functions, which join the other parts."""
