"""What Flink and Dataflow have in common: workers elsewhere, which need this package and report failure as text."""

import re
import secrets
import tempfile
import zipfile
from base64 import urlsafe_b64encode
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import GoogleCloudOptions, SetupOptions

import spanloom
from spanloom_beam.config import Config
from spanloom_beam.errors import UsageError

_WHEEL = b"Wheel-Version: 1.0\nGenerator: spanloom\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
_IMAGE_GLIBC = 41
"""The minor version of glibc in Beam's stock image, which is Debian 13."""
_EXCEPTION = re.compile(r"(?:^|^Caused by: |in state FAILED: )(?:[\w$]+\.)*([A-Z][\w$]*: \S.*)", re.MULTILINE)


def new_pipeline(runner: Any, options: Any) -> beam.Pipeline:
    """The job gets a name of its own, so that stopping it can stop no other. A template's launcher fixes the name."""
    cloud = options.view_as(GoogleCloudOptions)
    if not cloud.template_location:
        cloud.job_name = f"{cloud.job_name or 'spanloom'}-{secrets.token_hex(4)}"
    try:
        return beam.Pipeline(runner=runner, options=options)
    except ValueError as error:
        raise UsageError(" ".join(str(error).split())) from None


def cause_of(error: BaseException) -> str:
    """The innermost exception in a runner's report, which wraps a Python traceback in Java ones."""
    text = str(error)
    found: list[str] = _EXCEPTION.findall(text)
    in_step = [line for line in found if " [while running" in line]
    cause = (in_step or found or [" ".join(text.split())])[-1]
    return cause.partition(" [while running")[0].removeprefix("RuntimeError: ")[:1000]


@contextmanager
def shipping_package(options: Any, config: Config) -> Iterator[None]:
    """Have workers that start from Beam's stock image install the spanloom that is running here."""
    with tempfile.TemporaryDirectory(prefix="spanloom-wheel-") as folder:
        setup = options.view_as(SetupOptions)
        uses_s3 = any(path.startswith("s3://") for path in (*config.inputs, config.out))
        wheel = write_wheel(Path(folder), also=["apache-beam[aws]"] if uses_s3 else [])  # That image has no boto3.
        setup.extra_packages = [str(wheel), *(setup.extra_packages or [])]
        yield


def write_wheel(folder: Path, *, also: Iterable[str] = ()) -> Path:
    """Pack the installed files again. An installation has no source tree to build from, and may be in no index.

    The wheel installs anywhere. Python imports a compiled module only if its file name has the worker's Python version,
    processor and system, and otherwise takes the source beside it. The name does not say which glibc it needs.

    Args:
        also: Further requirements. Beam installs a wheel by its path, which cannot name an extra.
    """
    installed = distribution("spanloom")
    name = f"spanloom-{installed.version}"
    files = {
        path.relative_to(root.parent).as_posix(): path.read_bytes()
        for root in (Path(spanloom.__path__[0]), Path(__file__).parents[1])
        for path in sorted(root.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    compiled = {path: data for path, data in files.items() if path.endswith(".so")}
    if not all(map(_suits_image_glibc, compiled.values())):  # They share one library, so it is all or none.
        files = {path: data for path, data in files.items() if path not in compiled}
    headers, gap, description = (installed.read_text("METADATA") or "").partition("\n\n")
    headers = "\n".join([headers.rstrip("\n"), *(f"Requires-Dist: {requirement}" for requirement in also)])
    files[f"{name}.dist-info/METADATA"] = (headers + gap + description).encode()
    files[f"{name}.dist-info/WHEEL"] = _WHEEL
    record = "".join(
        f"{path},sha256={urlsafe_b64encode(sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
        for path, data in files.items()
    )
    files[f"{name}.dist-info/RECORD"] = f"{record}{name}.dist-info/RECORD,,\n".encode()
    wheel = folder / f"{name}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, data in files.items():
            archive.writestr(path, data)
    return wheel


def _suits_image_glibc(module: bytes) -> bool:
    """A module names each version that it needs, such as `GLIBC_2.14`. A need with no number counts as too new."""
    minors = re.findall(rb"\0GLIBC_(?:2\.(\d+))?", module)
    return all(minor and int(minor) <= _IMAGE_GLIBC for minor in minors)
