import shutil
import subprocess
import sys

from huggingface_hub import constants, try_to_load_from_cache

from chaptering.engines.model_files import get_model_revision


def test_get_model_revision_matches_cached_hub_snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    assert get_model_revision("owner/model") is None
    repository = tmp_path / "models--owner--model"
    (repository / "refs").mkdir(parents=True)
    for commit in ("a" * 40, "b" * 40):
        config_path = repository / "snapshots" / commit / "config.json"
        config_path.parent.mkdir(parents=True)
        config_path.write_text("{}")
        (repository / "refs" / "main").write_text(commit)
        assert try_to_load_from_cache("owner/model", "config.json") == str(config_path)
        assert get_model_revision("owner/model") == commit


def test_get_model_revision_hashes_directory_contents_not_path(tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    original.mkdir()
    (original / "model.safetensors").write_bytes(bytes(8_000_000))
    shutil.copytree(original, copy, copy_function=shutil.copyfile)
    assert get_model_revision(str(copy)) == get_model_revision(str(original))
    (copy / "model.safetensors").write_bytes(bytes(4_000_000) + b"\1" * 40_000 + bytes(3_960_000))
    assert get_model_revision(str(copy)) != get_model_revision(str(original))


def test_get_model_revision_does_not_import_torch():
    program = (
        "import sys; from chaptering.engines.model_files import get_model_revision;"
        "get_model_revision('owner/model'); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
