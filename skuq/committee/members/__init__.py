"""One file for each member. ``skuq.committee.crossfit`` states what a member is."""
