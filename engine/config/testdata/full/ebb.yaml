encryption:
  keys: [{ id: old, env: OLD_KEY }, { id: dev, file: ./dev.key }]
  current: dev
storage: { content: dropAfterDelivery }
defaults:
  retention:
    content: 7d
    metadata: 90 days
    failed: 180d
    tenants: { acme: 30d, "0123": 1y }
    archive: { dir: ./archive, keep: 7y }
    audit: 2y
  retentionInterval: 6h
limits: { minRetention: 2d, maxRetention: 10y, minInterval: 10m, maxMessage: 1.5MiB, diskReserve: 1 GB, backlogAge: 1h }
folders:
  - { name: cache, dir: ./cache, after: 7d, tenantDirs: true }
hooks:
  - { name: copy, module: ./hook.ts, options: { file: audit.jsonl }, events: [audit], timeout: 2s }
  - name: pager
    webhook: { url: "https://pager.example/in", headers: { X-Key: { env: HOOK_KEY } }, token: t1, tls: { ca: ./ca.pem } }
forward:
  - { name: local, file: { path: ./audit.jsonl } }
  - { name: soc, syslog: { host: soc.example, port: 6514, tls: { ca: ./ca.pem, serverName: logs.example } } }
  - { name: splunk, webhook: { url: "http://10.0.0.9:8088/c", format: hec, token: t2, timeout: 5s, plaintext: true } }
nats:
  port: 4222
  subscribers: [{ name: siem, password: { env: SIEM_PASSWORD } }]
admin:
  host: 0.0.0.0
  port: { env: ADMIN_PORT }
  tls: { cert: ./cert.pem, key: ./key.pem, ca: ./ca.pem }
  tokens: [{ name: ops, role: operator, token: 0123, channels: [adt], tenants: [acme] }]
  groups: { ebb-ops: operator }
log: { urls: ["tls://n1.example:4222", "tls://n2.example:4222"], credentials: ./ebb.creds, replicas: 5, name: east }
