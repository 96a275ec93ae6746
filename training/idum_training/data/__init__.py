"""Read a campaign log into arrays: features, arms, outcomes, environments and folds."""
