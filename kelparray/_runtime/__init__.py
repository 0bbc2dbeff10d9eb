"""The one dispatch point, transfers, layer caches and counters."""
