"""What any command needs of the machine: limits, cores, memory, extras, safe writing, progress and devices."""
