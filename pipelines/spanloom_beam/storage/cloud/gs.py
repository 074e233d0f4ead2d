"""Google Cloud Storage."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

from apache_beam.io.gcp.gcsio import create_storage_client
from apache_beam.options.pipeline_options import GoogleCloudOptions, PipelineOptions
from google.api_core import exceptions
from google.auth.exceptions import GoogleAuthError
from google.cloud.storage.exceptions import DataCorruption
from google.cloud.storage.retry import DEFAULT_RETRY

from spanloom_beam.errors import UsageError
from spanloom_beam.storage.cloud import Entry

_OWN_FAULTS = {403: errno.EACCES, 404: errno.ENOENT}


@contextmanager
def _translated(bucket: str, key: str) -> Iterator[None]:
    url = f"gs://{bucket}/{key}"
    try:
        yield
    except exceptions.GoogleAPICallError as error:
        answer = f"Cloud Storage answered {type(error).__name__}: {_explanation(error)}"
        if error.code in _OWN_FAULTS:
            raise OSError(_OWN_FAULTS[error.code], answer, url) from None
        raise OSError(f"{url}: {answer}") from None
    except (exceptions.GoogleAPIError, GoogleAuthError, DataCorruption) as error:
        raise OSError(f"{url}: {error}") from None


def _explanation(error: exceptions.GoogleAPICallError) -> str:
    """The service's own words. The client's text for a failed download or upload leaves them out, or buries them."""
    body = getattr(error.response, "text", None) or error.message
    with suppress(ValueError, KeyError, TypeError):
        body = json.loads(body)["error"]["message"]
    return str(body)[:500].rstrip(".")


class GcsClient:
    """Each request is safe to repeat, so each is retried, which by default the client does only for reads."""

    def __init__(self, beam_options: tuple[str, ...]) -> None:
        options = PipelineOptions(list(beam_options))
        self._client = create_storage_client(options, use_credentials=not options.view_as(GoogleCloudOptions).no_auth)

    def list(self, bucket: str, prefix: str) -> Iterator[Entry]:
        with _translated(bucket, prefix):
            try:
                for blob in self._client.list_blobs(bucket, prefix=prefix):
                    yield Entry(blob.name, blob.size, blob.generation)
            except exceptions.NotFound:
                raise UsageError(f"gs://{bucket}/{prefix}: there is no such bucket") from None

    def stat(self, bucket: str, key: str) -> Entry | None:
        with _translated(bucket, key):
            blob = self._client.bucket(bucket).get_blob(key)
        return Entry(key, blob.size, blob.generation) if blob else None

    def get(self, bucket: str, key: str, start: int, length: int) -> bytes:
        blob = self._client.bucket(bucket).blob(key)
        with _translated(bucket, key), suppress(exceptions.RequestRangeNotSatisfiable):
            # Raw, or an object stored with `Content-Encoding: gzip` would come inflated and whole, whatever the range.
            return bytes(blob.download_as_bytes(start=start, end=start + length - 1, raw_download=True, checksum=None))
        return b""

    def put(self, bucket: str, key: str, content: IO[bytes]) -> None:
        size = os.fstat(content.fileno()).st_size
        with _translated(bucket, key):
            self._client.bucket(bucket).blob(key).upload_from_file(content, size=size, retry=DEFAULT_RETRY)

    def get_tagged(self, bucket: str, key: str) -> tuple[bytes, str] | None:
        blob = self._client.bucket(bucket).blob(key)
        with suppress(FileNotFoundError), _translated(bucket, key):
            return bytes(blob.download_as_bytes()), str(blob.generation or 0)  # The download sets the generation.
        return None

    def put_if(self, bucket: str, key: str, content: bytes, tag: str | None) -> bool:
        blob = self._client.bucket(bucket).blob(key)
        with _translated(bucket, key), suppress(exceptions.PreconditionFailed):
            blob.upload_from_string(content, if_generation_match=int(tag or 0), retry=DEFAULT_RETRY)
            return True
        return False

    def copy(self, bucket: str, key: str, target: str) -> None:
        within = self._client.bucket(bucket)
        with _translated(bucket, key):
            within.copy_blob(within.blob(key), within, target, retry=DEFAULT_RETRY)

    def delete(self, bucket: str, key: str) -> None:
        with suppress(FileNotFoundError), _translated(bucket, key):
            self._client.bucket(bucket).delete_blob(key, retry=DEFAULT_RETRY)
