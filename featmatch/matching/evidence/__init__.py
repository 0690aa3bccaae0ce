"""Each kind of evidence, as a model that is refitted to the current coupling."""
