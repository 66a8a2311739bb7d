"""From X, y and groups to prepared rows: the pool, one identity for a row, gaps and folds."""
