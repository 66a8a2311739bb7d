"""Training through skorch: the net, its batches, devices and seeding."""
