%YAML 1.1
---
# Merge this into suricata.yaml. It writes flow events, and nothing else, to flows.json in the log folder.
outputs:
  - eve-log:
      enabled: yes
      filetype: regular
      filename: flows.json
      types: [flow]
