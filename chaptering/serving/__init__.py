"""The HTTP service and its review page. Only `app`, `deployments` and `local` import Ray."""
