"""Every use of Ray's private APIs. Check this module before raising the upper bound on Ray's version."""

import logging

LOOPBACK_INIT_OPTIONS = {"_node_ip_address": "127.0.0.1"}  # For `ray.init`.


def get_backpressure_options(max_buffered_objects: int) -> dict[str, int]:
    """Return the task options that pause a generator `max_buffered_objects` ahead of its consumer."""
    return {"_generator_backpressure_num_objects": max_buffered_objects}


def bind_serve_replica_to_loopback() -> None:
    """Bind this Serve replica's gRPC port to 127.0.0.1. Serve otherwise binds it on every interface."""
    from ray.serve._private import replica

    add_port = replica.add_port_to_grpc_server
    replica.add_port_to_grpc_server = lambda server, address: add_port(server, "127.0.0.1:0")


def silence_progress_logger() -> None:
    """Suppress Ray Data's warning that progress bars are disabled."""
    logging.getLogger("ray.data._internal.progress").setLevel(logging.ERROR)
