"""The OpenAPI request bodies of a submission, which is streamed and so has no FastAPI model."""

from typing import Any

from chaptering.core.options import Options
from chaptering.formats.chapters import FORMATS


def build_submission_schema(is_job: bool) -> dict[str, Any]:
    options = Options.model_json_schema(ref_template="#/components/schemas/{model}")["properties"]
    location = {"type": "string", "description": "An s3:// location or a URL, under an allowed prefix."}
    job_fields = {
        "upload": {"type": "string", "description": "The id of a direct upload whose parts are all sent."},
        "callback_url": {"type": "string", "description": "Gets a signed event when the job ends."},
    }
    common_fields = {
        "source": location,
        "format": {"type": "string", "enum": [*FORMATS], "default": "json"},
        "metadata": {"type": "object", "description": "Any object. It is returned with the result."},
        **(job_fields if is_job else {}),
        **options,
    }
    file = {"type": "string", "format": "binary"}
    form = {
        "file": file | {"description": "Media or a transcript."},
        "transcript": file | {"description": "The media's transcript, in place of speech recognition."},
    }
    cues = {"type": "array", "items": {"$ref": "#/components/schemas/Segment"}}
    document = {"duration": {"type": "number"}, "transcript": {"anyOf": [cues, location]}}
    example = {"duration": 60, "transcript": [{"start": 0, "end": 4, "text": "Today we bake bread."}]}
    content = {
        "multipart/form-data": {"schema": {"type": "object", "properties": form | common_fields}},
        "application/json": {
            "schema": {"type": "object", "properties": document | common_fields},
            "example": example,
        },
    }
    return {"requestBody": {"required": True, "content": content}}
