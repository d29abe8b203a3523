"""An object store in an S3 bucket with Object Lock.

A lock protects a version, not a key: any writer can still add a delete marker or a newer version.
Objects are therefore listed and read by version.
"""

from base64 import b64encode
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from hashlib import md5
from urllib.parse import parse_qsl, urlsplit

lazy from botocore.exceptions import BotoCoreError, ClientError  # type: ignore[import-untyped]

from attestory.anchors.object_store import MAX_FILE_BYTES, TIMEOUT_SECONDS, ObjectRef
from attestory.errors import BadInput, Unavailable
from attestory.timestamps import get_system_time

_MAX_CONCURRENT_READS = 8


class S3ObjectStore:
    """The address is `s3://BUCKET/PREFIX?endpoint=URL&region=NAME`. boto3 finds the credentials."""

    def __init__(self, address: str, retain_days: int) -> None:
        try:
            import boto3  # type: ignore[import-untyped]
            from botocore.config import Config  # type: ignore[import-untyped]
        except ImportError:
            raise Unavailable("an S3 anchor needs `pip install 'attestory[s3]'`") from None

        parts = urlsplit(address)
        settings = dict(parse_qsl(parts.query))
        if not parts.netloc or settings.keys() - {"endpoint", "region"}:
            raise BadInput("write s3://BUCKET/PREFIX, with ?endpoint=URL or &region=NAME if needed")
        self._bucket, self._retention = parts.netloc, timedelta(days=retain_days)
        self._prefix = f"{parts.path.strip('/')}/".lstrip("/")
        client_config = Config(
            connect_timeout=TIMEOUT_SECONDS,
            read_timeout=TIMEOUT_SECONDS,
            retries={"total_max_attempts": 2},
            request_checksum_calculation="when_required",  # some stores refuse the CRC trailer
        )
        with _translate_errors():
            self._client = boto3.Session().client(
                "s3",
                settings.get("region"),
                endpoint_url=settings.get("endpoint"),
                config=client_config,
            )

    def prepare_store(self) -> None:
        with _translate_errors():
            try:
                response = self._client.get_object_lock_configuration(Bucket=self._bucket)
            except self._client.exceptions.ClientError as error:
                if error.response["Error"]["Code"] != "ObjectLockConfigurationNotFoundError":
                    raise
                response = {}
        if response.get("ObjectLockConfiguration", {}).get("ObjectLockEnabled") != "Enabled":
            raise BadInput(
                f"the bucket {self._bucket} has no Object Lock, so a checkpoint could be deleted "
                "from it; use one that has"
            )

    def list_objects(self) -> list[ObjectRef]:
        with _translate_errors():
            paginator = self._client.get_paginator("list_object_versions")
            return [
                ObjectRef(version["Key"].removeprefix(self._prefix), version["VersionId"])
                for page in paginator.paginate(Bucket=self._bucket, Prefix=self._prefix)
                for version in page.get("Versions", ())
            ]

    def read_objects(self, objects: Sequence[ObjectRef]) -> list[bytes]:
        with _translate_errors(), ThreadPoolExecutor(_MAX_CONCURRENT_READS) as pool:
            return list(pool.map(self._read_object, objects))

    def _read_object(self, object_ref: ObjectRef) -> bytes:
        key = self._prefix + object_ref.name
        response = self._client.get_object(
            Bucket=self._bucket, Key=key, VersionId=object_ref.version
        )
        with response["Body"] as body:
            return bytes(body.read(MAX_FILE_BYTES))

    def put_object(self, name: str, content: bytes) -> None:
        with _translate_errors():
            self._client.put_object(
                Bucket=self._bucket,
                Key=self._prefix + name,
                Body=content,
                # Object Lock requires a checksum, and this is the one that every store accepts.
                ContentMD5=b64encode(md5(content, usedforsecurity=False).digest()).decode(),
                ObjectLockMode="COMPLIANCE",
                ObjectLockRetainUntilDate=get_system_time() + self._retention,
            )


@contextmanager
def _translate_errors() -> Iterator[None]:

    try:
        yield
    except (BotoCoreError, ClientError, ValueError) as error:
        raise Unavailable(str(error)) from None
