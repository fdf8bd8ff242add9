# jetson-cosmos 0.2.0: cosmos-reason2-2b on super-nano.
# This plan has served.
# kubectl create secret generic jetson-cosmos --from-file=api-key=KEY_FILE
# kubectl label node NODE jetson-cosmos/profile=super-nano nvidia.com/gpu.present=true
apiVersion: v1
kind: ConfigMap
metadata:
  name: jetson-cosmos-super-nano
  labels:
    app.kubernetes.io/name: jetson-cosmos
    jetson-cosmos/profile: super-nano
data:
  changes.json: |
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
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: jetson-cosmos-super-nano
  labels:
    app.kubernetes.io/name: jetson-cosmos
    jetson-cosmos/profile: super-nano
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jetson-cosmos
      jetson-cosmos/profile: super-nano
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: jetson-cosmos
        jetson-cosmos/profile: super-nano
      annotations:
        jetson-cosmos/changes: "6274dcae6951"
    spec:
      nodeSelector:
        kubernetes.io/arch: arm64
        jetson-cosmos/profile: super-nano
      runtimeClassName: nvidia
      enableServiceLinks: false
      automountServiceAccountToken: false
      initContainers:
      - name: prepare
        image: "jetson-cosmos:0.2.0"
        imagePullPolicy: Never
        command:
        - jetson-cosmos
        - export
        - prepare
        - /weights
        - /models/cosmos-reason2-2b
        - /etc/jetson-cosmos/changes.json
        securityContext:
          runAsUser: 0
          allowPrivilegeEscalation: false
        volumeMounts:
        - name: weights
          mountPath: /weights
          readOnly: true
        - name: changes
          mountPath: /etc/jetson-cosmos
          readOnly: true
        - name: prepared
          mountPath: /models
      containers:
      - name: engine
        image: "testbed/released:1"
        imagePullPolicy: IfNotPresent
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
        env:
        - name: NVIDIA_VISIBLE_DEVICES
          value: all
        - name: NVIDIA_DRIVER_CAPABILITIES
          value: "compute,utility"
        - name: HF_HUB_OFFLINE
          value: "1"
        - name: HF_HUB_DISABLE_TELEMETRY
          value: "1"
        - name: DO_NOT_TRACK
          value: "1"
        - name: VLLM_NO_USAGE_STATS
          value: "1"
        - name: VLLM_HOST_IP
          value: "127.0.0.1"
        - name: GLOO_SOCKET_IFNAME
          value: lo
        - name: VLLM_DISABLED_KERNELS
          value: HummingFP8ScaledMMLinearKernel
        - name: VLLM_USE_FLASHINFER_SAMPLER
          value: "0"
        resources:
          requests:
            memory: "3293Mi"
          limits:
            nvidia.com/gpu: 1
        startupProbe:
          exec:
            command:
            - /bin/sh
            - "-c"
            - "if command -v python3 >/dev/null; then get() { python3 -I -S -c \"import sys, urllib.request as r; print(r.build_opener(r.ProxyHandler({})).open(sys.argv[1], timeout=9).read().decode())\" \"$1\"; }; else get() { curl -q -fsS -g -m 9 --noproxy \"*\" \"$1\"; }; fi; get http://127.0.0.1:18010/health >/dev/null || exit 1"
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 180
        livenessProbe:
          exec:
            command:
            - /bin/sh
            - "-c"
            - "if command -v python3 >/dev/null; then get() { python3 -I -S -c \"import sys, urllib.request as r; print(r.build_opener(r.ProxyHandler({})).open(sys.argv[1], timeout=9).read().decode())\" \"$1\"; }; else get() { curl -q -fsS -g -m 9 --noproxy \"*\" \"$1\"; }; fi; get http://127.0.0.1:18010/health >/dev/null || exit 1; case $(get http://127.0.0.1:8000/health 2>/dev/null) in *'\"self_test\":\"failed\"'*|*'\"self_test\": \"failed\"'*) echo The engine failed the self-test.; :; exit 1;; esac"
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        volumeMounts:
        - name: weights
          mountPath: /weights
          readOnly: true
        - name: prepared
          mountPath: /models
          readOnly: true
        - name: shm
          mountPath: /dev/shm
        - name: jetson-cosmos-cache
          mountPath: /root/.cache
      - name: gateway
        image: "jetson-cosmos:0.2.0"
        imagePullPolicy: Never
        command:
        - jetson-cosmos
        - gateway
        - --host
        - "0.0.0.0"
        - --port
        - "8000"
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
        env:
        - name: JETSON_COSMOS_API_KEY
          valueFrom:
            secretKeyRef:
              name: jetson-cosmos
              key: api-key
        ports:
        - name: api
          containerPort: 8000
        resources:
          requests:
            memory: "100Mi"
        startupProbe:
          httpGet:
            path: /health
            port: api
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 30
        livenessProbe:
          httpGet:
            path: /health
            port: api
          periodSeconds: 10
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          exec:
            command:
            - python3
            - "-I"
            - "-S"
            - "-c"
            - "import http.client, os, sys; c = http.client.HTTPConnection(\"127.0.0.1\", 8000); c.request(\"GET\", \"/ready\", headers={\"Authorization\": \"Bearer \" + os.environ['JETSON_COSMOS_API_KEY'].strip()}); sys.exit(c.getresponse().status != 200)"
          periodSeconds: 10
          timeoutSeconds: 10
        securityContext:
          runAsUser: 65532
          runAsNonRoot: true
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
        volumeMounts:
        - name: tmp
          mountPath: /tmp
      volumes:
      - name: weights
        hostPath:
          path: /home/jetson/site/home/models/cosmos-reason2-2b-1208-fp8-static-kv8-26353802
          type: Directory
      - name: changes
        configMap:
          name: jetson-cosmos-super-nano
      - name: prepared
        emptyDir: {}
      - name: shm
        emptyDir:
          medium: Memory
          sizeLimit: "1Gi"
      - name: tmp
        emptyDir: {}
      - name: jetson-cosmos-cache
        hostPath:
          path: /var/cache/jetson-cosmos-cache
          type: DirectoryOrCreate
---
apiVersion: v1
kind: Service
metadata:
  name: jetson-cosmos
  labels:
    app.kubernetes.io/name: jetson-cosmos
spec:
  selector:
    app.kubernetes.io/name: jetson-cosmos
  internalTrafficPolicy: Local
  ports:
  - name: api
    port: 8010
    targetPort: api
