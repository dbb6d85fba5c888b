import os
import platform
import re
from pathlib import Path
from typing import Annotated

import typer

from benchmarks import CACHE_DIRECTORY, end_to_end, frames, interface_matrix, llm, speech

BENCHMARKS = {
    "speech": speech.run_benchmark,
    "llm": llm.run_benchmark,
    "method": end_to_end.run_benchmark,
    "frames": frames.run_benchmark,
    "wide": interface_matrix.run_benchmark,
}


def main(
    names: Annotated[list[str] | None, typer.Argument(help=", ".join(BENCHMARKS))] = None,
    rounds: int = 3,
    scale: Annotated[float, typer.Option(help="The fraction of each benchmark's inputs to use.")] = 1,
) -> None:
    print(f"{_describe_processor()}, {os.cpu_count()} cores; the median of {rounds}, at scale {scale:g}")
    CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    for name in names or BENCHMARKS:
        print(f"\n## {name}", flush=True)
        BENCHMARKS[name](rounds, scale)


def _describe_processor() -> str:
    if not Path("/proc/cpuinfo").exists():
        return platform.processor()
    cpu_info = Path("/proc/cpuinfo").read_text()
    features = sorted(set(re.findall(r"\b(?:avx2|avx512_vnni|avx512_bf16|amx_bf16)\b", cpu_info)))
    return ", ".join([*re.findall(r"model name\s*: (.*)", cpu_info)[:1], *features])


typer.run(main)
