import pytest

from tests.training.tiny_models import save_tiny_llama


@pytest.fixture(scope="session")
def llama_directory(tmp_path_factory):
    return save_tiny_llama(tmp_path_factory.mktemp("llama"))
