"""The in-process pipeline, and the policies that all runners share."""
