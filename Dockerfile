# See docs/clusters.md. PyTorch's wheels bring their own CUDA, so any Ubuntu or Debian whose Python suits the
# stack will do as the base. `make image` takes plain Ubuntu if this one cannot be pulled.
ARG BASE=nvidia/cuda:11.8.0-base-ubuntu22.04@sha256:f895871972c1c91eb6a896eee68468f40289395a1e58c492e1be7929d0f8703b
FROM ${BASE}

# Recent PyTorch runs some GPU operations through Triton, which compiles C at run time.
# The distributions withdraw superseded versions, so pinning these would soon break the build.
# hadolint ignore=DL3008
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates gcc make python3-dev python3-venv \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /al4nlg
ENV AL4NLG_ENV=/opt/venv

# The large layer depends on the lock alone. Its bytecode is compiled now, since nobody can write it later.
ARG STACK=paper
COPY scripts/find_python.sh scripts/make_env.sh scripts/
COPY requirements/installer.txt requirements/${STACK}.txt requirements/
RUN PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1 UV_COMPILE_BYTECODE=1 \
    scripts/make_env.sh "${STACK}" "${AL4NLG_ENV}" --lock-only

# Nothing is written outside /al4nlg/out, /cache and /tmp. USERNAME is the last name that Python's getpass
# tries before it fails on a uid with no passwd entry, so a real user's name still comes first. It is no secret.
# hadolint ignore=DL3064
ENV PATH=${AL4NLG_ENV}/bin:${PATH} \
    HOME=/tmp \
    USERNAME=al4nlg \
    LANG=C.UTF-8 \
    AL4NLG_CACHE=/cache/al4nlg \
    HF_HOME=/cache/huggingface \
    XDG_CACHE_HOME=/cache \
    HYPOTHESIS_STORAGE_DIRECTORY=/cache/hypothesis \
    MYPY_CACHE_DIR=/cache/mypy \
    RUFF_CACHE_DIR=/cache/ruff \
    PYTEST_ADDOPTS=--override-ini=cache_dir=/cache/pytest

# NVIDIA's container runtime reads these to hand over the GPUs and the driver. A plain base lacks them.
ENV NVIDIA_VISIBLE_DEVICES=all \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib:/usr/local/nvidia/lib64

COPY . .
RUN uv pip install --quiet --no-cache --python "${AL4NLG_ENV}" --no-deps --no-build-isolation --editable . \
    && chmod -R a+rX . \
    && install -d -m 1777 -o 1000 -g 1000 out /cache
ARG COMMIT=""
ENV AL4NLG_COMMIT=${COMMIT}
VOLUME ["/al4nlg/out", "/cache"]

# Started as root, which is Docker's default, become whoever owns the results folder.
ENTRYPOINT ["/bin/sh", "-c", "test $(id -u) != 0 \
    || exec setpriv $(stat -c '--reuid=%u --regid=%g' /al4nlg/out) --clear-groups \"$@\"; exec \"$@\"", "sh"]
CMD ["make", "help"]
