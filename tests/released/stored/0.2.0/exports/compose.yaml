# jetson-cosmos 0.2.0: cosmos-reason2-2b on super-nano.
# This plan has served.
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
    - /models/cosmos-reason2-2b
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
      source: /home/jetson/site/home/models/cosmos-reason2-2b-1208-fp8-static-kv8-26353802
      target: /weights
      read_only: true
      bind:
        create_host_path: false
    - "prepared:/models"
    labels:
      jetson-cosmos.changes: "6274dcae6951"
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
    - /models/cosmos-reason2-2b
    - --host
    - "127.0.0.1"
    - --port
    - "18010"
    - --max-model-len
    - "1536"
    - --gpu-memory-utilization
    - "0.15"
    - --max-num-seqs
    - "1"
    - --max-num-batched-tokens
    - "1024"
    - --enable-chunked-prefill
    - --enforce-eager
    - --limit-mm-per-prompt
    - "{\"image\":1,\"video\":1}"
    - --media-io-kwargs
    - "{\"video\":{\"num_frames\":-1,\"video_backend\":\"opencv\"}}"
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
      source: /home/jetson/site/home/models/cosmos-reason2-2b-1208-fp8-static-kv8-26353802
      target: /weights
      read_only: true
      bind:
        create_host_path: false
    - "prepared:/models:ro"
    - "jetson-cosmos-cache:/root/.cache"
    labels:
      jetson-cosmos.changes: "6274dcae6951"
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
      - "if command -v python3 >/dev/null; then get() { python3 -I -S -c \"import sys, urllib.request as r; print(r.build_opener(r.ProxyHandler({})).open(sys.argv[1], timeout=9).read().decode())\" \"$$1\"; }; else get() { curl -q -fsS -g -m 9 --noproxy \"*\" \"$$1\"; }; fi; get http://127.0.0.1:18010/health >/dev/null || exit 1; case $$(get http://127.0.0.1:8010/health 2>/dev/null) in *'\"self_test\":\"failed\"'*|*'\"self_test\": \"failed\"'*) echo The engine failed the self-test.; kill -KILL \"$$(cat /tmp/jetson-cosmos-engine.pid)\"; exit 1;; esac"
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
    - "8010"
    - --upstream
    - "http://127.0.0.1:18010"
    - --upstream-model
    - /models/cosmos-reason2-2b
    - --name
    - /models/cosmos-reason2-2b
    - --name
    - cosmos-reason2-2b
    - --limits
    - "{\"max_model_len\":1536,\"max_image_pixels\":200704,\"max_images\":1,\"max_video_pixels\":614400,\"max_num_seqs\":1,\"vision\":{\"family\":\"qwen3_vl\",\"token_edge\":32,\"temporal_patch\":2,\"min_image_pixels\":65536,\"min_video_pixels\":4096,\"tokens_per_image\":0}}"
    - "--check-every=30"
    - "--allow-media-host=127.0.0.1"
    - "--allow-host=jetson.example"
    - "--allow-origin=https://ui.example"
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
      - "import http.client, os, sys; c = http.client.HTTPConnection(\"127.0.0.1\", 8010); c.request(\"GET\", \"/ready\", headers={\"Authorization\": \"Bearer \" + open('/run/secrets/api_key').read().strip()}); sys.exit(c.getresponse().status != 200)"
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
        "files": {
          "preprocessor_config.json": {
            "size": {
              "shortest_edge": 65536,
              "longest_edge": 200704
            },
            "image_processor_type": "Qwen2VLImageProcessorFast",
            "patch_size": 16,
            "temporal_patch_size": 2,
            "merge_size": 2,
            "image_mean": [
              0.5,
              0.5,
              0.5
            ],
            "image_std": [
              0.5,
              0.5,
              0.5
            ],
            "processor_class": "Qwen3VLProcessor"
          },
          "video_preprocessor_config.json": {
            "size": {
              "shortest_edge": 4096,
              "longest_edge": 614400
            },
            "video_processor_type": "Qwen3VLVideoProcessor",
            "patch_size": 16,
            "temporal_patch_size": 2,
            "merge_size": 2,
            "image_mean": [
              0.5,
              0.5,
              0.5
            ],
            "image_std": [
              0.5,
              0.5,
              0.5
            ],
            "processor_class": "Qwen3VLProcessor"
          },
          "config.json": {
            "architectures": [
              "Qwen3VLForConditionalGeneration"
            ],
            "model_type": "qwen3_vl",
            "dtype": "bfloat16",
            "tie_word_embeddings": true,
            "image_token_id": 151655,
            "video_token_id": 151656,
            "vision_start_token_id": 151652,
            "vision_end_token_id": 151653,
            "text_config": {
              "model_type": "qwen3_vl_text",
              "dtype": "bfloat16",
              "num_hidden_layers": 28,
              "num_attention_heads": 16,
              "num_key_value_heads": 8,
              "head_dim": 128,
              "hidden_size": 2048,
              "intermediate_size": 6144,
              "vocab_size": 151936,
              "max_position_embeddings": 262144,
              "tie_word_embeddings": true
            },
            "vision_config": {
              "model_type": "qwen3_vl",
              "depth": 24,
              "hidden_size": 1024,
              "intermediate_size": 4096,
              "num_heads": 16,
              "out_hidden_size": 2048,
              "patch_size": 16,
              "spatial_merge_size": 2,
              "temporal_patch_size": 2
            },
            "quantization_config": {
              "quant_method": "compressed-tensors",
              "format": "float-quantized",
              "config_groups": {
                "group_0": {
                  "targets": [
                    "Linear"
                  ],
                  "weights": {
                    "num_bits": 8,
                    "type": "float",
                    "strategy": "tensor",
                    "dynamic": false,
                    "symmetric": true
                  }
                }
              },
              "ignore": [
                "lm_head",
                "re:model.visual.*"
              ]
            }
          }
        },
        "rules": null
      }
secrets:
  api_key:
    environment: JETSON_COSMOS_API_KEY
volumes:
  prepared: {}
  jetson-cosmos-cache: {}
