"""`chaptering train` as a Ray job: ray job submit -- python jobs/finetune.py DATASET --output DIR"""

import sys

from chaptering.cli import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
