"""From two lists of masses to the pairs that could be matches."""
