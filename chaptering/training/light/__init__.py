"""Retrain the light models: `python -m chaptering.training.light DATASET DIRECTORY`."""
