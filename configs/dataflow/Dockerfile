# One image for Dataflow's workers, Flink's worker pool and the Flex Template's launcher. From the repository's root:
#   docker build -f configs/dataflow/Dockerfile -t spanloom .
# Beam's version must be the one in pyproject.toml, and Python's the one that submits the job.
FROM apache/beam_python3.14_sdk:2.79.0

COPY --from=gcr.io/dataflow-templates-base/python314-template-launcher-base:latest \
    /opt/google/dataflow/python_template_launcher /opt/google/dataflow/python_template_launcher

COPY pyproject.toml README.md LICENSE /src/
COPY converters /src/converters
COPY pipelines /src/pipelines
# The base image has a C compiler. If compiling fails, pip installs the pure build, and says why only with --verbose.
RUN pip install --no-cache-dir "/src[aws,gcp]" && rm -r /src && spanloom --version | grep -F "(compiled)"

COPY configs/dataflow/launch.py /template/launch.py
ENV FLEX_TEMPLATE_PYTHON_PY_FILE=/template/launch.py

ENTRYPOINT ["/opt/apache/beam/boot"]
