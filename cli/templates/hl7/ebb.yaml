# yaml-language-server: $schema=./schemas/ebb.schema.json
encryption:
  keys:
    - id: dev
      file: .ebb/dev.key
  current: dev

defaults:
  # A message is deleted this long after it is done. Written out, it has separate clocks and an archive:
  #   retention: { content: 7d, metadata: 90d, failed: 180d, archive: { dir: ./archive } }
  retention: 30d
  retentionInterval: 1h

# The console and the HTTP API. No port is opened without this.
# admin:
#   port: 8480
#   tokens: [{ name: ops, role: admin, token: { env: EBB_ADMIN_TOKEN } }]
