"""Write results as files, and restore a result from them."""
