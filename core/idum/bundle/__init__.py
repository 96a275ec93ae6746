"""A trained model on disk: its manifest, its files, and the store that holds its versions."""
