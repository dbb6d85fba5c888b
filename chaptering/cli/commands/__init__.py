"""One module per command. Each imports slow libraries only when its command runs."""
