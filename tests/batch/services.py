"""A real S3 server behind a relay that can fail, and a real Ray cluster. Both listen on loopback only."""

import json
import re
import secrets
import socket
import socketserver
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from select import select

from chaptering.storage import s3


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still waiting after {seconds} s"
        time.sleep(0.2)
    return value


def find_free_ports(count):
    with ExitStack() as stack:
        return [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1] for _ in range(count)
        ]


@contextmanager
def start_seaweedfs(directory):
    """Gives the port of its S3 interface."""
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = dict(zip(names, find_free_ports(len(names)), strict=True))
    user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [
        "weed",
        "server",
        "-s3",
        "-ip=127.0.0.1",
        "-ip.bind=127.0.0.1",
        "-s3.port.iceberg=0",
        "-master.peers=none",
    ]
    command += [
        f"-dir={directory}",
        f"-s3.config={directory}/s3.json",
        "-master.volumeSizeLimitMB=256",
        "-volume.max=200",
    ]
    with (directory / "log").open("w") as log:
        server = subprocess.Popen(command + [f"-{n}={p}" for n, p in ports.items()], stdout=log, stderr=log)
    try:
        wait_until(lambda: _is_listening(ports["s3.port"]), 90)
        yield ports["s3.port"]
    finally:
        server.kill()
        server.wait()
        for port in ports.values():
            for leftover in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                leftover.unlink()


def _is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class TcpProxy(socketserver.ThreadingTCPServer):
    """Passes bytes on, counts those that ranged reads ask for, and drops every connection while `down`."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _ProxyHandler)
        self.port, self.down, self.ranges, self.dropped = port, False, [], 0
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def create_bucket(self):
        name = "bucket-" + secrets.token_hex(4)
        s3.get_client().create_bucket(Bucket=name)
        self.ranges.clear()
        return f"s3://{name}"


class _ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        proxy, client = self.server, self.request
        with socket.create_connection(("127.0.0.1", proxy.port)) as server, suppress(OSError):
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                [sender, *_] = select([client, server], [], [])[0]
                if not (content := sender.recv(1 << 18)):
                    return
                if proxy.down:
                    proxy.dropped += 1
                    return
                if sender is client and (match := re.search(rb"\r\nRange: bytes=(\d+)-(\d+)", content)):
                    proxy.ranges.append(int(match[2]) - int(match[1]) + 1)
                (server if sender is client else client).sendall(content)


class LocalRayCluster:
    """A head with no CPU to offer, as in the cluster file, and one worker node with two."""

    def __init__(self):
        from ray.cluster_utils import Cluster

        [dashboard, agent] = find_free_ports(2)
        head = {"num_cpus": 0, "node_ip_address": "127.0.0.1", "include_dashboard": True}
        head |= {
            "dashboard_host": "127.0.0.1",
            "dashboard_port": dashboard,
            "dashboard_agent_listen_port": agent,
        }
        head |= {"_system_config": {"health_check_period_ms": 1000, "health_check_initial_delay_ms": 0}}
        self.cluster = Cluster(initialize_head=True, head_node_args=head)
        self.url = f"http://127.0.0.1:{dashboard}"
        self.worker = self.cluster.add_node(num_cpus=2, node_ip_address="127.0.0.1")

    def replace_worker(self):
        self.cluster.remove_node(self.worker, allow_graceful=False)
        self.worker = self.cluster.add_node(num_cpus=2, node_ip_address="127.0.0.1")
