version: v2
plugins:
  - local: protoc-gen-go-lite
    out: .
    opt:
      - module=quad
      - features=marshal+unmarshal+size+equal+clone+json
      - codegen=unrolled
