"""Members on shared folds: the recipes, the cross-fitting, and the table of priors."""
