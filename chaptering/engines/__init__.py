"""Inference engines, one module per library. Each is thread-safe and batches concurrent requests."""

import os
from pathlib import Path

# Torch reads this once, at its first tensor. Without huge pages, page faults take 10% of a prefill.
if Path("/sys/kernel/mm/transparent_hugepage").exists():
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
