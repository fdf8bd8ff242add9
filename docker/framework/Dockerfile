# Cosmos Framework for x86-64 or aarch64, with Ray Serve, Gradio and the DROID policy server.
# docker build -t jetson-cosmos/framework:1.2.2 docker/framework
FROM nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04
ARG COMMIT=5eee9ed574255f017b192161bfbb5a10253d65cf

RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends \
        ca-certificates ffmpeg git \
    && rm -rf /var/lib/apt/lists/*
COPY --from=ghcr.io/astral-sh/uv:0.12.2 /uv /uvx /usr/local/bin/

WORKDIR /opt/cosmos-framework
RUN git init --quiet \
    && git fetch --quiet --depth 1 https://github.com/NVIDIA/cosmos-framework "$COMMIT" \
    && git checkout --quiet FETCH_HEAD

# Not under /root/.cache, which the kit covers with a volume.
ENV UV_PYTHON_INSTALL_DIR=/opt/python
RUN uv sync --locked --no-cache --all-extras --group cu130 --group policy-server

# At this commit Gradio looks for its examples inside the package, and the /info that it needs
# asks for the version of the project's former name.
RUN ln -s ../inputs/omni cosmos_framework/inputs \
    && former=$(echo .venv/lib/python*/site-packages)/cosmos3-1.2.2.dist-info \
    && mkdir "$former" \
    && printf 'Metadata-Version: 2.1\nName: cosmos3\nVersion: 1.2.2\n' >"$former/METADATA"

ENV PATH=/opt/cosmos-framework/.venv/bin:$PATH \
    TRITON_PTXAS_PATH=/usr/local/cuda/bin/ptxas
