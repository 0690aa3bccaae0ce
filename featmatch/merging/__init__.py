"""Turn matched pairs into consensus features, and pool the studies' samples over them."""
