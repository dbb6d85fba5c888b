import json
import subprocess
import sys

import pytest

import chaptering
from tests.media import synthetic

# Runs the command, blocking the network, and prints its imports and connection attempts.
AUDIT_SCRIPT = """
import json, sys
connections = []
def block_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo"):
        connections.append(repr(arguments))
        raise OSError("no network")
sys.addaudithook(block_network)
from chaptering.cli import main
try:
    main(sys.argv[1:])
except SystemExit as system_exit:
    status = system_exit.code or 0
    print(json.dumps({"status": status, "connections": connections, "modules": list(sys.modules)}))
"""
SLOW_MODULES = {"torch", "transformers", "peft", "onnxruntime", "ray", "openai", "cv2", "scipy", "boto3"}


def run_with_audit(*arguments):
    process = subprocess.run(
        [sys.executable, "-c", AUDIT_SCRIPT, *map(str, arguments)], capture_output=True, text=True
    )
    return json.loads(process.stdout.splitlines()[-1])


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["--help"], 0),
        (["export", synthetic.DEMO_CHAPTERS, "--duration", "4:17", "--format", "vtt"], 0),
        (["run", synthetic.DEMO, "--format", "docx"], 2),
        (["run", synthetic.DEMO, "--summaries"], 2),
        (["run", "missing.mp4"], 1),
    ],
)
def test_command_imports_no_model_library_without_inference(arguments, status):
    audit = run_with_audit(*arguments)
    assert (audit["status"], SLOW_MODULES & set(audit["modules"])) == (status, set())


def test_run_makes_no_network_request_with_cached_models(tmp_path):
    """Its two inputs need different models at the same moment, so their imports must not collide."""
    clip = synthetic.write_media(tmp_path / "clip.wav", synthetic.read_demo_speech(0, 24))
    chaptering.chapter(clip)
    audit = run_with_audit("run", clip, synthetic.DEMO_TRANSCRIPT)
    assert (audit["status"], audit["connections"]) == (0, [])
