"""Which nodes and domains a gang gets."""
