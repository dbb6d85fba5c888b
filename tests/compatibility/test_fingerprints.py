"""A changed fingerprint expires users' stored stage outputs.

A new setting or option must therefore stay out of a fingerprint while it has its default value.
"""

import pytest

from chaptering import Options, load_settings
from chaptering.batch.config import BatchConfig
from tests.compatibility.helpers import assert_contains, read_fixture_json

CASES = read_fixture_json("fingerprints/stages.json")


@pytest.mark.usefixtures("release_model_versions")
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_stage_fingerprints_match_release(case):
    settings = load_settings(case["preset"]).with_overrides(**case["settings"])
    job = BatchConfig("source", "destination", settings, Options(**case["options"]))
    assert_contains(job.stage_fingerprints, case["fingerprints"])
