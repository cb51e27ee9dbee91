"""Features, losses and predictions for each kind of network."""
