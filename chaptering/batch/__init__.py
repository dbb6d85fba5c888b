"""The Ray Data runner, for a directory, bucket or manifest. Only `ray_executor` imports Ray."""
