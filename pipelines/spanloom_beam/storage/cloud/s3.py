"""Amazon S3, and servers that speak its protocol."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
from zlib import crc32

from apache_beam.io.aws.clients.s3.boto3_client import Client
from boto3.s3.transfer import TransferConfig
from botocore import exceptions
from s3transfer.utils import S3_RETRYABLE_DOWNLOAD_ERRORS

from spanloom_beam.errors import UsageError
from spanloom_beam.storage.cloud import Entry

_OWN_FAULTS = {
    **dict.fromkeys(("404", "NoSuchKey"), errno.ENOENT),
    **dict.fromkeys(("403", "AccessDenied", "InvalidObjectState"), errno.EACCES),
    "InvalidRange": errno.ERANGE,
}
# A shard goes up in one request, so a killed worker leaves no unfinished upload to be billed for.
_WHOLE = TransferConfig(multipart_threshold=4 << 30, multipart_chunksize=256 << 20, use_threads=False)
_RETRIES = 3


@contextmanager
def _translated(bucket: str, key: str) -> Iterator[None]:
    """Only an error's code is kept: its text may quote an access key."""
    url = f"s3://{bucket}/{key}"
    try:
        yield
    except exceptions.ClientError as error:
        code = error.response["Error"].get("Code")
        if code == "NoSuchBucket":
            raise UsageError(f"{url}: there is no such bucket") from None
        if code in _OWN_FAULTS:
            raise OSError(_OWN_FAULTS[code], f"S3 answered {code}", url) from None
        raise OSError(f"{url}: S3 answered {code}") from None
    except exceptions.BotoCoreError as error:
        raise OSError(f"{url}: {error}") from None


def _entry(key: str, size: int, etag: str) -> Entry:
    return Entry(key, size, crc32(etag.strip('"').encode()))


class S3Client:
    def __init__(self, options: Any) -> None:
        try:
            self._client = Client(options).client
        except (ValueError, exceptions.BotoCoreError) as error:
            raise UsageError(f"cannot make an S3 client: {error}") from None

    def list(self, bucket: str, prefix: str) -> Iterator[Entry]:
        with _translated(bucket, prefix):
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=prefix):
                yield from (_entry(item["Key"], item["Size"], item["ETag"]) for item in page.get("Contents", ()))

    def stat(self, bucket: str, key: str) -> Entry | None:
        try:
            with _translated(bucket, key):
                head = self._client.head_object(Bucket=bucket, Key=key)
        except FileNotFoundError:
            return None
        except PermissionError:  # A policy that lists only some prefixes says this of an absent key too.
            first = next(self.list(bucket, key), None)
            return first if first and first.key == key else None
        return _entry(key, head["ContentLength"], head["ETag"])

    def get(self, bucket: str, key: str, start: int, length: int) -> bytes:
        def request() -> bytes:
            answer = self._client.get_object(Bucket=bucket, Key=key, Range=f"bytes={start}-{start + length - 1}")
            return bytes(answer["Body"].read())

        try:
            with _translated(bucket, key):
                for _ in range(_RETRIES):  # The client retries a request, but not a body that breaks off.
                    with suppress(*S3_RETRYABLE_DOWNLOAD_ERRORS):
                        return request()
                return request()
        except OSError as error:
            if error.errno == errno.ERANGE:
                return b""
            raise

    def put(self, bucket: str, key: str, content: IO[bytes]) -> None:
        with _translated(bucket, key):
            self._client.upload_fileobj(content, bucket, key, Config=_WHOLE)

    def copy(self, bucket: str, key: str, target: str) -> None:
        with _translated(bucket, key):
            self._client.copy({"Bucket": bucket, "Key": key}, bucket, target, Config=_WHOLE)

    def delete(self, bucket: str, key: str) -> None:
        with suppress(FileNotFoundError), _translated(bucket, key):
            self._client.delete_object(Bucket=bucket, Key=key)
