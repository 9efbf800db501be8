"""Fetching a whole recording, for a server that cannot give parts of it."""

import shutil
import tempfile
from base64 import b64encode
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO
from urllib.parse import unquote_to_bytes, urlsplit
from urllib.request import Request, urlopen

from .video import TIMEOUT


@contextmanager
def downloaded(url: str) -> Iterator[IO[bytes]]:
    """In a file with no name, so that not even a kill leaves a patient's video behind."""
    parts = urlsplit(url)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl())
    if login:  # FFmpeg takes it from the URL, and urllib does not.
        secret = b64encode(unquote_to_bytes(login)).decode()
        request.add_unredirected_header("Authorization", f"Basic {secret}")
    with tempfile.TemporaryFile() as file:
        with urlopen(request, timeout=TIMEOUT) as response:
            shutil.copyfileobj(response, file)
        file.seek(0)
        yield file
