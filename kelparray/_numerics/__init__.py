"""NumPy's numerical routines. Those that need `linalg` or `special` import it when called."""
