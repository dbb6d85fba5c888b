"""Errors, records, options, settings and chapter validation. Only `console` performs I/O."""
