import pytest

from chaptering import Options, UsageError, load_settings


def load_settings_text(tmp_path, text, preset=None):
    (tmp_path / "settings.yaml").write_text(text)
    return load_settings(preset, str(tmp_path / "settings.yaml"))


def test_settings_file_overrides_extended_preset(tmp_path):
    settings = load_settings_text(tmp_path, "extends: small\nwriter: {window_tokens: 500}")
    assert settings.writer == load_settings("small").writer.model_copy(update={"window_tokens": 500})


def test_settings_file_accepts_mixed_case_empty_section_and_no_break_space(tmp_path):
    text = "extends: Small\ncaptioner:\n  # batch_size: 2\nwriter:\xa0{max_new_tokens: 256}"
    assert load_settings_text(tmp_path, text) == load_settings("small")


def test_model_override_clears_preset_adapter(tmp_path):
    settings = load_settings_text(tmp_path, "writer: {model: other/model}", "chapter-llama")
    assert (settings.writer.adapter, settings.writer.adapter_folder) == (None, None)
    assert settings.selector.adapter


def test_relative_adapter_resolves_against_settings_file(tmp_path):
    settings = load_settings_text(tmp_path, "writer: {adapter: ./final}", "chapter-llama")
    assert (settings.writer.adapter, settings.writer.adapter_folder) == (str(tmp_path / "final"), None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("writer: {modle: x}", "writer.modle"),
        ("writer: {engine: vllm}", "needs a model"),
        ("writer: {engine: openai, model: x}", "url"),
        ("captioner: {trust_remote_code: true, revision: main}", "commit hash"),
        ("- a list", "name: value"),
        ("writer: {", "not valid YAML"),
        ("extends: heavy", "chapter-llama, light, small"),
    ],
)
def test_invalid_settings_file_raises_usage_error_with_cause(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        load_settings_text(tmp_path, text)


def test_options_strip_region_from_language():
    assert Options(language="pt-BR").language == "pt"
