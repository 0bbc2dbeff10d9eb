"""The commands of `python -m kelparray`."""
