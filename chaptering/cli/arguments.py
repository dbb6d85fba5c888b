"""Options that several commands share."""

from collections import Counter
from typing import Annotated, Any

from typer import Option
from typer.core import TyperCommand, TyperOption

from chaptering.core.errors import UsageError
from chaptering.core.options import ExampleChapterList, Options
from chaptering.core.settings import Settings
from chaptering.presets import load_settings


class StrictCommand(TyperCommand):
    """Rejects a repeated single-value option, of which Typer would keep only the last value."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        _, _, occurrences = self.make_parser(ctx).parse_args(list(args))
        for option, count in Counter(occurrences).items():
            if count > 1 and isinstance(option, TyperOption) and not (option.multiple or option.is_flag):
                raise UsageError(f"{option.opts[0]} takes one value, but was given {count} times")
        return super().parse_args(ctx, args)


def _build_option(field: str, metavar: str | None = None) -> Any:
    flag = "--" + field.replace("_", "-")
    return Option(flag, help=Options.model_fields[field].description, metavar=metavar, show_default=False)


Model = Annotated[
    str | None, Option("--model", metavar="PRESET", help="light (the default), small or chapter-llama.")
]
Config = Annotated[
    str | None, Option("--config", metavar="FILE", help="YAML settings that override the preset.")
]
Llm = Annotated[str | None, Option("--llm", metavar="NAME", help="The LLM that writes the chapters.")]
LlmUrl = Annotated[
    str | None,
    Option(
        "--llm-url",
        metavar="URL",
        help="An OpenAI-compatible server for --llm; key in CHAPTERING_LLM_API_KEY.",
    ),
]
Count = Annotated[int | None, _build_option("chapters", "N")]
MinLength = Annotated[float | None, _build_option("min_length", "SECONDS")]
Language = Annotated[str | None, _build_option("language", "CODE")]
AudioTrack = Annotated[int | None, _build_option("audio_track", "N")]
Summaries = Annotated[bool, _build_option("summaries")]
TitleLanguage = Annotated[str | None, _build_option("title_language", "LANGUAGE")]
Style = Annotated[str | None, _build_option("style", "TEXT")]
Depth = Annotated[int | None, _build_option("depth", "N")]
Examples = Annotated[
    str | None,
    Option("--examples", metavar="DATASET", help="Earlier chapter lists, whose style an LLM follows."),
]
Context = Annotated[str | None, _build_option("context", "TEXT")]
Glossary = Annotated[list[str] | None, _build_option("glossary", "TERM")]


def build_settings(model: str | None, config: str | None, llm: str | None, llm_url: str | None) -> Settings:
    settings = load_settings(model, config)
    if llm_url:
        if not llm:
            raise UsageError("--llm-url needs --llm, the model's name on that server")
        return settings.with_overrides(
            writer={"engine": "openai", "model": llm, "url": llm_url, "adapter": None}
        )
    if llm:
        engine = "transformers" if settings.writer.engine == "light" else settings.writer.engine
        return settings.with_overrides(writer={"engine": engine, "model": llm})
    return settings


def build_options(**values: Any) -> Options:
    return Options.parse({name: value for name, value in values.items() if value is not None})


def load_examples(location: str | None) -> tuple[ExampleChapterList, ...] | None:
    from chaptering.datasets.style_examples import read_examples

    return None if location is None else read_examples(location)
