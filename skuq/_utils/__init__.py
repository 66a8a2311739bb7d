"""Small helpers that load without torch and the rest of skuq."""
