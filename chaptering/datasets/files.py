"""Lists a dataset's files."""

from chaptering import storage


def list_visible_files(directory: str) -> list[storage.Entry]:
    """List the files under `directory`, except hidden ones such as macOS's `._` AppleDouble files."""
    return [file for file in storage.list_files(directory) if "/." not in f"/{file.name}"]
