"""Results on disk: their records, and the folder that holds them."""
