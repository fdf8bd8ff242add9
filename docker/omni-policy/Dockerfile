# vLLM-Omni with the Cosmos Framework source, whose transforms its DROID policy imports.
# docker build -t jetson-cosmos/omni-policy:0.30.0 docker/omni-policy
FROM vllm/vllm-omni:v0.30.0
# The commit of vLLM-Omni's own recipe.
ARG COMMIT=c14617c2bc93dacbf69674fb964eec93182933d9

ADD https://github.com/NVIDIA/cosmos-framework/archive/$COMMIT.tar.gz /tmp/source.tar.gz
RUN mkdir /opt/cosmos-framework \
    && tar --extract --file /tmp/source.tar.gz --directory /opt/cosmos-framework --strip-components 1 \
    && rm /tmp/source.tar.gz
ENV PYTHONPATH=/opt/cosmos-framework
