"""A small client of the Kubernetes API: credentials, calls, and lists that are kept current."""
