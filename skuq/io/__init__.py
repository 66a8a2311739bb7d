"""Users' tables, folders and arrays, and the files that skuq writes."""
