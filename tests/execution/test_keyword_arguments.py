import pytest

from chaptering.core.options import Options, Reel
from chaptering.execution.pipeline import HighlightArguments, OptionArguments


@pytest.mark.parametrize(("arguments", "model"), [(OptionArguments, Options), (HighlightArguments, Reel)])
def test_typed_keyword_arguments_match_option_fields(arguments, model):
    assert arguments.__optional_keys__ == model.model_fields.keys()
