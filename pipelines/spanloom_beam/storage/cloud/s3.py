"""Amazon S3, and servers that speak its protocol."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any
from zlib import crc32

import boto3
import botocore.session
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
_ATTEMPTS = 10
"""For each request, unless the user's AWS settings name a number. botocore's own three do not outlast a `SlowDown`."""
_CONDITION_FAILED = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_ABOUT_CREDENTIALS = re.compile("Signature|Token|AccessKey|Authorization|Credential|InvalidArgument")


@contextmanager
def _translated(bucket: str, key: str) -> Iterator[None]:
    """Of an error about credentials only the code is kept, as its text may quote them."""
    url = f"s3://{bucket}/{key}"
    try:
        yield
    except exceptions.ClientError as error:
        code, text = (str(error.response["Error"].get(name) or "") for name in ("Code", "Message"))
        answer = f"S3 answered {code}"
        if text and not _ABOUT_CREDENTIALS.search(code):
            answer += f": {text[:500].rstrip('.')}"
        if code == "NoSuchBucket":
            raise UsageError(f"{url}: there is no such bucket") from None
        if code in _OWN_FAULTS:
            raise OSError(_OWN_FAULTS[code], answer, url) from None
        raise OSError(f"{url}: {answer}") from None
    except exceptions.BotoCoreError as error:
        raise OSError(f"{url}: {error}") from None


def _entry(key: str, size: int, etag: str) -> Entry:
    return Entry(key, size, crc32(etag.strip('"').encode()))


def _settings(beam_options: tuple[str, ...]) -> dict[str, Any]:
    """Beam is imported only if it has options to interpret."""
    if not beam_options:
        return {}
    from apache_beam.io.aws.clients.client_options import get_client_kwargs
    from apache_beam.options.pipeline_options import PipelineOptions, S3Options

    options = PipelineOptions(list(beam_options))
    return {"api_version": options.view_as(S3Options).s3_api_version, **get_client_kwargs(options, S3Options)}


class S3Client:
    def __init__(self, beam_options: tuple[str, ...]) -> None:
        try:
            session = botocore.session.get_session()
            session.set_config_variable("max_attempts", session.get_config_variable("max_attempts") or _ATTEMPTS)
            self._client = boto3.Session(botocore_session=session).client("s3", **_settings(beam_options))
        except (ValueError, exceptions.BotoCoreError) as error:
            raise UsageError(f"cannot make an S3 client: {error}") from None

    def list(self, bucket: str, prefix: str) -> Iterator[Entry]:
        # A directory bucket, whose name always ends like this, lists only prefixes that end in a slash.
        asked = prefix[: prefix.rfind("/") + 1] if bucket.endswith(("--x-s3", "--xa-s3")) else prefix
        with _translated(bucket, prefix):
            for page in self._client.get_paginator("list_objects_v2").paginate(Bucket=bucket, Prefix=asked):
                items = (item for item in page.get("Contents", ()) if item["Key"].startswith(prefix))
                yield from (_entry(item["Key"], item["Size"], item["ETag"]) for item in items)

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

    def get_tagged(self, bucket: str, key: str) -> tuple[bytes, str] | None:
        with suppress(FileNotFoundError), _translated(bucket, key):
            answer = self._client.get_object(Bucket=bucket, Key=key)
            return bytes(answer["Body"].read()), str(answer["ETag"])
        return None

    def put_if(self, bucket: str, key: str, content: bytes, tag: str | None) -> bool:
        """A server that has no conditional writes gets a plain one."""
        condition = {"IfMatch": tag} if tag else {"IfNoneMatch": "*"}
        with _translated(bucket, key):
            try:
                self._client.put_object(Bucket=bucket, Key=key, Body=content, **condition)
            except exceptions.ClientError as error:
                if (code := error.response["Error"].get("Code")) in _CONDITION_FAILED:
                    return False
                if code not in ("NotImplemented", "501"):
                    raise
                self._client.put_object(Bucket=bucket, Key=key, Body=content)
        return True

    def copy(self, bucket: str, key: str, target: str) -> None:
        with _translated(bucket, key):
            self._client.copy({"Bucket": bucket, "Key": key}, bucket, target, Config=_WHOLE)

    def delete(self, bucket: str, key: str) -> None:
        with suppress(FileNotFoundError), _translated(bucket, key):
            self._client.delete_object(Bucket=bucket, Key=key)
