# TensorRT-LLM with what its Cosmos 3 generator needs and NVIDIA's image leaves out.
# docker build -t jetson-cosmos/trtllm-generator:1.3.0rc27 docker/trtllm-generator
# BASE may be a source build of commit cc63e66d or later.
ARG BASE=nvcr.io/nvidia/tensorrt-llm/release:1.3.0rc27
FROM $BASE

# Without ffmpeg it answers with AVI, and with no sound.
RUN apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends ffmpeg \
    && rm -rf /var/lib/apt/lists/*
# The guardrails ask for the OpenCV that needs a display.
RUN pip install --no-cache-dir cosmos_guardrail==0.3.2 \
    && pip uninstall --yes opencv-python opencv-python-headless \
    && pip install --no-cache-dir opencv-python-headless
