# jetson-cosmos 0.2.0: our-model on super-nano.
# This plan is an estimate, and has not served.
# Set JETSON_COSMOS_API_KEY, then: docker compose up --detach --wait
name: jetson-cosmos
services:
  prepare:
    image: "jetson-cosmos:0.2.0"
    pull_policy: never
    entrypoint:
    - jetson-cosmos
    - export
    - prepare
    - /weights
    - /models/our-model
    - /etc/jetson-cosmos/changes.json
    - --key-file
    - /models/.engine-key
    user: "0:0"
    network_mode: none
    security_opt:
    - "no-new-privileges:true"
    configs:
    - source: changes
      target: /etc/jetson-cosmos/changes.json
    volumes:
    - type: bind
      source: /home/jetson/site/home/models/our-model-10fe4818
      target: /weights
      read_only: true
      bind:
        create_host_path: false
    - "prepared:/models"
    labels:
      jetson-cosmos.changes: c053679be626
  engine:
    image: "testbed/released:1"
    pull_policy: missing
    runtime: nvidia
    init: true
    entrypoint:
    - /bin/sh
    - "-ec"
    - "echo $$$$ >/tmp/jetson-cosmos-engine.pid; VLLM_API_KEY=$$(cat /models/.engine-key); : \"$${VLLM_API_KEY:?is empty}\"; export VLLM_API_KEY; exec \"$$@\""
    - sh
    command:
    - vllm
    - serve
    - /models/our-model
    - --host
    - "127.0.0.1"
    - --port
    - "18000"
    - --max-model-len
    - "768"
    - --gpu-memory-utilization
    - "0.54"
    - --max-num-seqs
    - "1"
    - --max-num-batched-tokens
    - "512"
    - --enable-chunked-prefill
    - --enforce-eager
    - --limit-mm-per-prompt
    - "{\"image\":1,\"video\":0}"
    - --mm-processor-cache-gb
    - "0"
    - --enable-auto-tool-choice
    - --tool-call-parser
    - hermes
    environment:
      NVIDIA_VISIBLE_DEVICES: all
      NVIDIA_DRIVER_CAPABILITIES: "compute,utility"
      HF_HUB_OFFLINE: "1"
      HF_HUB_DISABLE_TELEMETRY: "1"
      DO_NOT_TRACK: "1"
      VLLM_NO_USAGE_STATS: "1"
      VLLM_HOST_IP: "127.0.0.1"
      GLOO_SOCKET_IFNAME: lo
      VLLM_DISABLED_KERNELS: HummingFP8ScaledMMLinearKernel
      VLLM_USE_FLASHINFER_SAMPLER: "0"
    ipc: host
    volumes:
    - type: bind
      source: /home/jetson/site/home/models/our-model-10fe4818
      target: /weights
      read_only: true
      bind:
        create_host_path: false
    - "prepared:/models:ro"
    - "jetson-cosmos-cache:/root/.cache"
    labels:
      jetson-cosmos.changes: c053679be626
    network_mode: host
    depends_on:
      prepare:
        condition: service_completed_successfully
    restart: unless-stopped
    healthcheck:
      test:
      - CMD
      - /bin/sh
      - "-c"
      - "if command -v python3 >/dev/null; then get() { python3 -I -S -c \"import sys, urllib.request as r; print(r.build_opener(r.ProxyHandler({})).open(sys.argv[1], timeout=9).read().decode())\" \"$$1\"; }; else get() { curl -q -fsS -g -m 9 --noproxy \"*\" \"$$1\"; }; fi; get http://127.0.0.1:18000/health >/dev/null || exit 1; case $$(get http://127.0.0.1:8000/health 2>/dev/null) in *'\"self_test\":\"failed\"'*|*'\"self_test\": \"failed\"'*) echo The engine failed the self-test.; kill -KILL \"$$(cat /tmp/jetson-cosmos-engine.pid)\"; exit 1;; esac"
      interval: "10s"
      timeout: "10s"
      retries: 6
      start_period: "1800s"
    logging:
      driver: json-file
      options:
        max-size: "10m"
        max-file: "3"
  gateway:
    image: "jetson-cosmos:0.2.0"
    pull_policy: never
    entrypoint:
    - /bin/sh
    - "-ec"
    - "JETSON_COSMOS_API_KEY=$$(cat /run/secrets/api_key); : \"$${JETSON_COSMOS_API_KEY:?is empty}\"; export JETSON_COSMOS_API_KEY; JETSON_COSMOS_UPSTREAM_KEY=$$(cat /models/.engine-key); : \"$${JETSON_COSMOS_UPSTREAM_KEY:?is empty}\"; export JETSON_COSMOS_UPSTREAM_KEY; exec \"$$@\""
    - sh
    command:
    - jetson-cosmos
    - gateway
    - --host
    - "127.0.0.1"
    - --port
    - "8000"
    - --upstream
    - "http://127.0.0.1:18000"
    - --upstream-model
    - /models/our-model
    - --name
    - /models/our-model
    - --name
    - our-model
    - --limits
    - "{\"max_model_len\":768,\"max_image_pixels\":200704,\"max_images\":1,\"max_video_pixels\":0,\"max_num_seqs\":1,\"vision\":{\"family\":\"qwen3_vl\",\"token_edge\":32,\"temporal_patch\":2,\"min_image_pixels\":65536,\"min_video_pixels\":4096,\"tokens_per_image\":0}}"
    - "--check-every=60"
    cap_drop:
    - ALL
    security_opt:
    - "no-new-privileges:true"
    secrets:
    - api_key
    volumes:
    - "prepared:/models:ro"
    network_mode: host
    depends_on:
      prepare:
        condition: service_completed_successfully
    restart: unless-stopped
    healthcheck:
      test:
      - CMD
      - python3
      - "-I"
      - "-S"
      - "-c"
      - "import http.client, os, sys; c = http.client.HTTPConnection(\"127.0.0.1\", 8000); c.request(\"GET\", \"/ready\", headers={\"Authorization\": \"Bearer \" + open('/run/secrets/api_key').read().strip()}); sys.exit(c.getresponse().status != 200)"
      interval: "10s"
      timeout: "10s"
      retries: 6
      start_period: "1800s"
    logging:
      driver: json-file
      options:
        max-size: "10m"
        max-file: "3"
configs:
  changes:
    content: |
      {
        "version": 1,
        "files": {},
        "rules": {
          "limits": {
            "max_model_len": 768,
            "max_image_pixels": 200704,
            "max_images": 1,
            "max_video_pixels": 0,
            "max_num_seqs": 1,
            "vision": {
              "family": "qwen3_vl",
              "token_edge": 32,
              "temporal_patch": 2,
              "min_image_pixels": 65536,
              "min_video_pixels": 4096,
              "tokens_per_image": 0
            }
          },
          "without_fp8_kv": true
        }
      }
secrets:
  api_key:
    environment: JETSON_COSMOS_API_KEY
volumes:
  prepared: {}
  jetson-cosmos-cache: {}
