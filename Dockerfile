# Targets: cpu (the default; amd64 and arm64) and cuda (amd64). See docs/deployment.md.
# FETCH has flags for `cutline fetch`, such as --all, which add weights to the image.
FROM python:3.14.8-slim-trixie AS base
ENV CUTLINE_CACHE_DIR=/opt/cutline/cache


FROM base AS builder
ENV PATH=/opt/uv/bin:$PATH \
    UV_COMPILE_BYTECODE=1 \
    UV_FROZEN=1 \
    UV_LINK_MODE=copy \
    UV_NO_EDITABLE=1 \
    UV_PROJECT_ENVIRONMENT=/opt/cutline/venv \
    UV_PYTHON_DOWNLOADS=never
RUN pip install --no-cache-dir --disable-pip-version-check --target /opt/uv uv==0.14.1
WORKDIR /src
COPY pyproject.toml uv.lock .python-version README.md LICENSE ./
COPY app app
COPY training training
COPY models models


FROM builder AS cpu-build
ARG FETCH=""
# The prepared graph contains the weights, so the download itself stays in this stage.
# hadolint ignore=SC2086
RUN --mount=type=cache,target=/root/.cache/uv \
    uv sync --group cpu-image --no-install-package onnxruntime-gpu \
    && /opt/cutline/venv/bin/cutline fetch --device cpu $FETCH


FROM builder AS cuda-build
ARG FETCH=""
# CUDA loads the download at each start. A builder has no GPU, so the CPU verifies it.
# The prepared graphs are kept too, because the text encoder always runs on the CPU.
# hadolint ignore=SC2086
RUN --mount=type=cache,target=/root/.cache/uv \
    uv sync --extra cuda \
    && HF_HOME=/opt/cutline/huggingface /opt/cutline/venv/bin/cutline fetch --device cpu $FETCH


FROM base AS runtime
# Text in an SVG needs a font. A volume mounted on /var/lib/cutline, for jobs, inherits its owner.
# hadolint ignore=DL3008
RUN apt-get update \
    && apt-get install --yes --no-install-recommends fontconfig-config fonts-dejavu-core \
    && rm -rf /var/lib/apt/lists/* \
    && install -d -o 10001 -g 10001 /var/lib/cutline
ENV PATH=/opt/cutline/venv/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    CUTLINE_HOST=0.0.0.0
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
EXPOSE 8000
HEALTHCHECK --interval=10s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import http.client as h, os; c = h.HTTPConnection('127.0.0.1', int(os.environ.get('CUTLINE_PORT') or 8000)); c.request('GET', '/health/ready'); raise SystemExit(c.getresponse().status != 200)"]
ENTRYPOINT ["cutline"]
CMD ["serve"]


FROM runtime AS cuda
COPY --from=cuda-build /opt/cutline /opt/cutline
ENV CUTLINE_DEVICE=cuda \
    HF_HOME=/opt/cutline/huggingface \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    NVIDIA_REQUIRE_CUDA="cuda>=13.0"


FROM runtime AS cpu
COPY --from=cpu-build /opt/cutline /opt/cutline
ENV CUTLINE_DEVICE=cpu
