"""What the project assumes of the installed Ray. No test here starts it."""

import inspect
import logging
import os
from importlib import import_module
from unittest import mock

import pytest
import ray

from chaptering.execution import ray_internals
from chaptering.execution.ray_session import open_ray_session


def test_loopback_init_options_are_read_by_ray_init():
    source = "".join(inspect.getsource(ray.init).split())
    assert [
        name for name in ray_internals.LOOPBACK_INIT_OPTIONS if f'kwargs.pop("{name}"' not in source
    ] == []


def test_backpressure_options_are_accepted_by_ray_remote():
    def generate_values():
        yield 1

    assert ray.remote(**ray_internals.get_backpressure_options(4))(generate_values).remote
    with pytest.raises(ValueError, match="Invalid option"):
        ray.remote(_unknown_option=4)(generate_values)


def test_bind_serve_replica_to_loopback_replaces_address(monkeypatch):
    from ray.serve._private import replica

    assert "add_port_to_grpc_server(" in inspect.getsource(replica)
    add_port = mock.create_autospec(replica.add_port_to_grpc_server)
    monkeypatch.setattr(replica, "add_port_to_grpc_server", add_port)
    ray_internals.bind_serve_replica_to_loopback()
    replica.add_port_to_grpc_server("server", "[::]:0")
    add_port.assert_called_once_with("server", "127.0.0.1:0")


def test_silence_progress_logger_sets_level_of_ray_logger():
    ray_internals.silence_progress_logger()
    assert import_module("ray.data._internal.progress").logger.level == logging.ERROR


@pytest.mark.parametrize(("platform", "gpu_count"), [("darwin", 0), ("linux", None)])
def test_open_ray_session_hides_gpu_only_on_macos(monkeypatch, platform, gpu_count):
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    monkeypatch.setattr("sys.platform", platform)
    for name in ("init", "shutdown", "is_initialized"):
        monkeypatch.setattr(ray, name, mock.Mock(return_value=False))
    with mock.patch.dict(os.environ), open_ray_session():
        assert ray.init.call_args.kwargs.get("num_gpus") == gpu_count
