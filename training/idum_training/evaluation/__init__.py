"""Judge models on a log: evaluate, compare, tune, and the training report."""
