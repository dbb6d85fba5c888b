"""`chaptering batch` as a Ray job: ray job submit -- python jobs/chapter_corpus.py SOURCE DEST"""

import sys

from chaptering.cli import main

if __name__ == "__main__":
    main(["batch", *sys.argv[1:]])
