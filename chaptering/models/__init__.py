"""The trained models that ship with their weights."""
