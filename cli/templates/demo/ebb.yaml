# Written by ebb demo, which replaces this file each time it runs.
# yaml-language-server: $schema=./schemas/ebb.schema.json
encryption:
  keys:
    - id: dev
      file: .ebb/dev.key
  current: dev

defaults:
  retention:
    content: 3s
    metadata: 6s
    archive: { dir: ./archive }
  retentionInterval: 1s

# Periods this short are refused unless the limits allow them.
limits: { minRetention: 1s, minInterval: 1s }

admin:
  port: ${CONSOLE_PORT}
  tokens: [{ name: demo, role: admin, token: "${TOKEN}" }]
