version: v2
modules:
  - path: proto
breaking:
  use: [WIRE_JSON]
