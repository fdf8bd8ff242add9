# The kit's own image, for the first step, the gateway and the rules of the compose and Kubernetes exports.
# From the top of the repository: docker build -f docker/kit/Dockerfile -t jetson-cosmos:VERSION .
# BASE needs Python 3.10 or newer, pip, sh and cat.
ARG BASE=python:3.12-slim
FROM $BASE
COPY . /usr/src/jetson-cosmos
RUN python3 -m pip install --no-cache-dir \
    --constraint /usr/src/jetson-cosmos/jetson_kit/locks/kit.txt "/usr/src/jetson-cosmos[notify]"
ENV JETSON_COSMOS_HOME=/tmp/jetson-cosmos PYTHONUNBUFFERED=1
USER 65532:65532
ENTRYPOINT ["jetson-cosmos"]
