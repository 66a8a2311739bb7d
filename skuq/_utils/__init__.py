"""Small helpers that import neither torch nor the rest of skuq."""
