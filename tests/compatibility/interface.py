"""Describes an interface as lines of text, so that one release's can be checked as a subset of another's.

This module runs under release 0.1.0 too, so it imports nothing from `chaptering`.
"""

import dataclasses
import inspect
import pkgutil
import re
import typing

import typer

CALLABLE_PATHS = [
    "chaptering:chapter",
    "chaptering:load_settings",
    "chaptering:Pipeline",
    "chaptering:Pipeline.chapter",
    "chaptering:Pipeline.highlight",
    "chaptering:Pipeline.run",
    "chaptering:Pipeline.result",
    "chaptering:Result.to_json",
    "chaptering:Chapter",
    "chaptering:Result",
    "chaptering.media.reel:cut_reel",
    "chaptering.formats.transcripts:read_transcript",
    "chaptering.serving.app:build",
]
# Parameters that the docs neither name nor pass.
UNDOCUMENTED_PARAMETERS = {"self", "until", "watch", "report"}
# Callables whose arguments the docs pass by position only, and the number of those arguments.
POSITIONAL_COUNTS = {"run": 1, "result": 1, "cut_reel": 3, "read_transcript": 1, "build": 1}


def describe_python():
    package = pkgutil.resolve_name("chaptering")
    for name in package.__all__:
        yield f"export {name}"
        value = getattr(package, name)
        if dataclasses.is_dataclass(value):
            yield from (f"field {name}.{field.name}" for field in dataclasses.fields(value))
        if inspect.isclass(value) and issubclass(value, package.ChapteringError):
            yield f"error {name}"
    for path in CALLABLE_PATHS:
        function = pkgutil.resolve_name(path)
        signature = inspect.signature(function)
        parameters = [value for name, value in signature.parameters.items() if name != "self"]
        yield f"callable {path}"
        if count := POSITIONAL_COUNTS.get(function.__name__):
            signature.bind(*[None] * (len(signature.parameters) - len(parameters) + count))
            continue
        for index, parameter in enumerate(parameters):
            if parameter.kind is parameter.VAR_KEYWORD:
                yield f"parameter {path} **"
            elif parameter.name not in UNDOCUMENTED_PARAMETERS:
                yield f"parameter {path} {parameter.name}"
                if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
                    yield f"parameter {path} {parameter.name} position={index}"
                if parameter.default is not parameter.empty:
                    yield f"parameter {path} {parameter.name} optional"


def describe_commands(program, app):
    root = typer.main.get_command(app)
    for name, command in getattr(root, "commands", {"": root}).items():
        prefix = f"{program} {name}".strip()
        arguments = [parameter for parameter in command.params if parameter.param_type_name == "argument"]
        yield from (f"{prefix} argument {index}" for index in range(len(arguments)))
        for option in (parameter for parameter in command.params if parameter not in arguments):
            traits = ["switch" if option.is_flag else "value"]
            traits += ["optional"] * (not option.required) + ["repeatable"] * option.multiple
            traits += [f"choice={choice}" for choice in get_choices(option.type_descriptor.annotation)]
            traits += [f"variable={option.envvar}"] * bool(option.envvar)
            yield from (f"{prefix} {flag} {trait}" for flag in option.opts for trait in traits)


def get_choices(annotation):
    """Returns the strings of each `Literal` in the type `annotation`."""
    if isinstance(annotation, str):
        return [annotation]
    return [choice for argument in typing.get_args(annotation) for choice in get_choices(argument)]


def describe_schema(path, schema, document=None, ancestors=()):
    """Yields the path of each property and enum value in the JSON Schema `schema`.

    References are resolved in `document`. `ancestors` holds those being expanded, to stop at a cycle.
    """
    document = document or schema
    if (reference := schema.get("$ref")) and reference not in ancestors:
        target = document
        for key in reference.split("/")[1:]:
            target = target[key]
        yield from describe_schema(path, target, document, (*ancestors, reference))
    yield from (f"{path}={value}" for value in schema.get("enum", ()))
    for name, child in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from describe_schema(f"{path}.{name}", child, document, ancestors)
    for child in [*schema.get("anyOf", ()), *schema.get("allOf", ()), *filter(None, [schema.get("items")])]:
        yield from describe_schema(path, child, document, ancestors)


def describe_service(client):
    """Describes the routes, schemas and metrics of the service that `client` is connected to."""
    document = client.get("/openapi.json").json()
    for name, schema in document["components"]["schemas"].items():
        yield f"schema {name}"
        yield from describe_schema(f"schema {name}", schema, document)
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            route = f"{method.upper()} {path}"
            yield f"{route} operation={operation['operationId']}"
            for parameter in operation.get("parameters", ()):
                prefix = f"{route} {parameter['in']} {parameter['name']}"
                yield prefix
                yield from describe_schema(prefix, parameter["schema"], document)
            for media_type, content in operation.get("requestBody", {}).get("content", {}).items():
                yield from describe_schema(f"{route} {media_type}", content.get("schema", {}), document)
            for status, response in operation["responses"].items():
                yield f"{route} {status}"
                if reference := response.get("content", {}).get("application/json", {}).get("schema"):
                    yield from describe_schema(
                        f"{route} {status}", {"properties": get_fields(reference, document)}
                    )
    yield from describe_json("GET /v1/service", client.get("/v1/service").json())
    metric_lines = client.get("/metrics").text
    yield from (f"metric {name}" for name in re.findall(r"^# TYPE (chaptering_\w+ \w+)", metric_lines, re.M))


def get_fields(schema, document):
    """Returns the top-level field names of `schema`. The `schema` lines cover the nested ones."""
    component = document["components"]["schemas"].get(schema.get("$ref", "").rpartition("/")[2], schema)
    return {name: {} for name in component.get("properties", ())}


def describe_json(path, value):
    """Yields the path of each key in the JSON value `value`."""
    if isinstance(value, dict):
        for key, child in value.items():
            yield f"{path}.{key}"
            yield from describe_json(f"{path}.{key}", child)
    elif isinstance(value, list):
        for child in value:
            yield from describe_json(path, child)
