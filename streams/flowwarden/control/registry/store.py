"""The bytes of each version: cached in Redis for everyone, and on this host's disk for when Redis loses them."""

import contextlib
import hashlib
import os
import time
import uuid
from pathlib import Path

import redis

from flowwarden.control.cache import Cache
from flowwarden.control.registry.history import Published
from flowwarden.errors import Unavailable, UserError
from flowwarden.settings.servers import ServerSettings
from flowwarden_model.model import Model, ModelError
from flowwarden_model.model_file import MAX_BYTES

UPLOAD_PART_BYTES = 256 << 10
UPLOAD_LIFETIME = 3600
DISK_RETRY_INTERVAL = 30


class InvalidVersion(UserError):
    """A version is corrupt, too large, or not one that this release can serve."""


class ModelStore:
    def __init__(self, settings: ServerSettings, cache: Cache) -> None:
        self._cache = cache
        self._folder = settings.state_dir.expanduser() / settings.decision_topic
        self.disk_problem: str | None = None  # why the last copy to this disk failed
        self._disk_retry_due = 0.0

    def put(self, version: str, content: bytes) -> None:
        """In parts, since the time-out covers a whole command. The version appears only once it is complete."""
        client, key = self._cache.redis, self._cache.key("model", version)
        upload = self._cache.key("upload", uuid.uuid4().hex)
        client.set(upload, b"", ex=UPLOAD_LIFETIME)
        for start in range(0, len(content), UPLOAD_PART_BYTES):
            client.setrange(upload, start, content[start : start + UPLOAD_PART_BYTES])  # which is safe to repeat
        with client.pipeline() as transaction:
            transaction.rename(upload, key)
            transaction.persist(key)
            transaction.execute()

    def delete(self, version: str) -> None:
        self._cache.redis.delete(self._cache.key("model", version))

    def is_cached(self, version: str) -> bool:
        return bool(self._cache.redis.exists(self._cache.key("model", version)))

    def load(self, version: str, published: Published) -> Model:
        try:
            model = Model.from_bytes(self.content(version, published))
        except ModelError as error:
            raise InvalidVersion(f"version {version} cannot be served: {error}") from error
        if model.version != version:
            raise InvalidVersion(f"version {version} holds another model, {model.version}")
        return model

    def content(self, version: str, published: Published) -> bytes:
        if published.size > MAX_BYTES:
            raise InvalidVersion(f"version {version} has {published.size:,} bytes; the limit is {MAX_BYTES:,}")
        return self._from_disk(published) or self._from_redis(version, published)

    def mirror(self, version: str, published: Published) -> bool:
        """Copy a version to whichever of Redis and the disk lacks it. Returns whether Redis was refilled."""
        path = self._path(published)
        if published.pruned:
            with contextlib.suppress(OSError):
                path.unlink()
        elif self.is_cached(version):
            if time.monotonic() >= self._disk_retry_due and not os.path.exists(path):  # noqa: PTH110 (never raises)
                self.content(version, published)
        elif content := self._from_disk(published):
            self.put(version, content)
            return True
        return False

    def _path(self, published: Published) -> Path:
        return self._folder / f"{bytes.fromhex(published.sha256).hex()}.safetensors"

    def _from_disk(self, published: Published) -> bytes | None:
        path = self._path(published)
        with contextlib.suppress(OSError):
            if _matches(content := path.read_bytes(), published):
                return content
            path.unlink()
        return None

    def _from_redis(self, version: str, published: Published) -> bytes:
        key = self._cache.key("model", version)
        try:
            # One byte past the size on record shows a longer value without fetching it all.
            content = self._cache.redis.getrange(key, 0, published.size)
        except redis.RedisError as error:
            raise Unavailable(f"version {version} is not on this disk, and Redis fails: {error}") from error
        if not isinstance(content, bytes) or not content:
            raise Unavailable(
                f"version {version} is neither in Redis nor on this disk; "
                "a running worker that has it restores it, and so does publishing its file again"
            )
        if not _matches(content, published):
            self._cache.redis.delete(key)  # which has a worker with a good copy restore it
            raise InvalidVersion(f"version {version} in Redis does not match its hash")
        self._to_disk(content, published)
        return content

    def _to_disk(self, content: bytes, published: Published) -> None:
        """The copy only guards against losing Redis, so a version is served without it."""
        partial = self._folder / f"{os.getpid()}.partial"
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            partial.write_bytes(content)
            partial.replace(self._path(published))
            self.disk_problem = None
        except OSError as error:
            with contextlib.suppress(OSError):
                partial.unlink()
            self.disk_problem = f"cannot keep copies of model versions in {self._folder}: {error.strerror}"
            self._disk_retry_due = time.monotonic() + DISK_RETRY_INTERVAL


def _matches(content: bytes, published: Published) -> bool:
    return hashlib.sha256(content).hexdigest() == published.sha256
