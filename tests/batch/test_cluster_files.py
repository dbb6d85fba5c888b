import json
import re
import shlex
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml

from chaptering.batch.config import BatchConfig
from chaptering.batch.pools import Capacity, plan_pools
from chaptering.presets import load_settings
from tests.batch import corpus
from tests.batch.fake_stages import read_records

ROOT = Path(__file__).parents[2]


def load_yaml(name):
    return yaml.safe_load((ROOT / name).read_text())


def test_cluster_config_matches_ray_schema_and_scales_from_zero():
    from ray.autoscaler._private.util import prepare_config, validate_config

    config = prepare_config(load_yaml("ray_cluster.yaml"))
    validate_config(config)
    nodes = config["available_node_types"]
    assert all(node["min_workers"] == 0 for node in nodes.values())
    assert nodes["gpu"]["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    for name in ("CPU", "GPU"):
        max_actors = sum(node["resources"].get(name, 0) * node["max_workers"] for node in nodes.values())
        assert (
            f"CHAPTERING_{name}S={round(max_actors / 1.05)}"
            in " ".join(config["docker"]["run_options"]).split()
        )
    assert config["auth_mode"] == "token"
    assert "security_group" not in config["provider"]
    assert config["head_setup_commands"] == config["worker_setup_commands"] == []


def test_iam_policies_match_cluster_config_without_wildcard_actions():
    config = load_yaml("ray_cluster.yaml")
    policies = [json.loads(path.read_text()) for path in (ROOT / "cluster/iam").glob("*.json")]
    statements = {statement["Sid"]: statement for policy in policies for statement in policy["Statement"]}
    assert not any("*" in str(statement["Action"]) for statement in statements.values())
    workers = [config["available_node_types"][name]["node_config"]["InstanceType"] for name in ("cpu", "gpu")]
    assert statements["StartOnlyThisClustersNodes"]["Condition"]["StringEquals"] == {
        "aws:RequestTag/ray-cluster-name": config["cluster_name"],
        "ec2:InstanceType": workers,
    }


def test_kubernetes_manifests_match_other_cluster_files(cli, tmp_path):
    job, service = load_yaml("cluster/rayjob.yaml")["spec"], load_yaml("cluster/rayservice.yaml")["spec"]
    assert yaml.safe_load(service["serveConfigV2"]) == load_yaml("cluster/serve.yaml")
    for cluster in (job["rayClusterSpec"], service["rayClusterConfig"]):
        assert f"ray=={cluster['rayVersion']}\n" in (ROOT / "constraints.txt").read_text()
        assert cluster["authOptions"] == {"mode": "token"}
        groups = [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
        images = {
            container["image"] for group in groups for container in group["template"]["spec"]["containers"]
        }
        assert images == {load_yaml("ray_cluster.yaml")["docker"]["image"]}
        assert images.pop().endswith(":" + version("chaptering"))
    _, script, _, _, *options = shlex.split(job["entrypoint"])
    assert (ROOT / script.removeprefix("/opt/chaptering/")).is_file()
    (tmp_path / "a.mp4").touch()
    assert cli("batch", tmp_path, tmp_path, *options, "--dry-run").stdout.startswith("1 to do")


def test_dockerfile_provides_referenced_files_and_environment():
    dockerfile = (ROOT / "cluster/Dockerfile").read_text()
    copied = [name for line in re.findall(r"(?m)^COPY (.*) \S+$", dockerfile) for name in line.split()]
    assert [name for name in copied if not (ROOT / name).exists()] == []
    job = BatchConfig("in", "out", load_settings(config=str(ROOT / "cluster/whisperx.yaml")))
    [python] = {pool.python for pool in plan_pools(job, Capacity(64, 4, 16), 100)} - {None}
    assert f"python -m venv {python.removesuffix('/bin/python')} " in dockerfile


def test_launcher_mounts_tokens_in_home_directory_of_image_user():
    from ray.autoscaler._private.auth_token import AUTH_TOKEN_REMOTE_PATH
    from ray.autoscaler._private.command_runner import DockerCommandRunner

    dockerfile = (ROOT / "cluster/Dockerfile").read_text().replace("\\\n", " ")
    image_environment = " ".join(re.findall(r"(?m)^ENV (.*)$", dockerfile)).split()
    outputs = {".Config.Env": json.dumps(image_environment), "command -v": "/usr/bin/docker"}
    commands = []

    def run_process(arguments, **_):
        commands.append(" ".join(arguments))
        return next((output for text, output in outputs.items() if text in commands[-1]), "").encode()

    config = load_yaml("ray_cluster.yaml")
    runner = DockerCommandRunner(
        config["docker"] | {"disable_shm_size_detection": True},
        log_prefix="",
        node_id="head",
        provider=None,
        auth_config=config["auth"],
        cluster_name=config["cluster_name"],
        process_runner=SimpleNamespace(check_call=run_process, check_output=run_process),
        use_internal_ip=True,
    )
    runner.ssh_command_runner.ssh_ip = "127.0.0.1"
    file_mounts = config["file_mounts"] | {AUTH_TOKEN_REMOTE_PATH: "token"}
    assert runner.run_init(as_head=True, file_mounts=file_mounts, sync_run_yet=True)
    [start_command] = [command for command in commands if "docker run" in command]
    assert set(re.findall(r"-v \S+:(\S+)", start_command)) == {
        "/home/ray/.cache/huggingface/token",
        "/home/ray/.ray/auth_token",
    }


@pytest.mark.acceptance
def test_autoscaler_grows_to_configured_capacity_for_long_job(tmp_path):
    subprocess.run([sys.executable, "-m", "tests.batch.autoscaling_job", tmp_path], cwd=ROOT, check=True)


@pytest.mark.acceptance
def test_autoscaler_scales_from_zero_to_two_workers_and_back(tmp_path):
    corpus.short_video(tmp_path / "a.mp4", 0)
    (tmp_path / "settings.yaml").write_text(corpus.FOUR_STAGES)
    arguments = [tmp_path, tmp_path / "out", "--config", tmp_path / "settings.yaml"]
    ran = subprocess.run(
        [sys.executable, ROOT / "cluster/autoscale_locally.py", *arguments], stdout=subprocess.PIPE, text=True
    )
    print(ran.stdout)
    counts = [int(count) for count in re.findall(r"workers: (\d+)", ran.stdout)]
    assert (ran.returncode, counts[0], max(counts), counts[-1]) == (0, 0, 2, 0)
    assert read_records(tmp_path / "out", "chapters")["a.mp4"]["made_by"].keys() >= {
        "speech",
        "selector",
        "captioner",
    }
